"""The process behind each session, known from its client's process file or from its hooks."""

import asyncio
import os
from contextlib import suppress
from typing import NamedTuple

from hydrad.agents import AGENTS
from hydrad.agents.interface.agent import Agent
from hydrad.agents.interface.presence import Presence
from hydrad.agents.processes import Client, client_behind, place_of
from hydrad.agents.running_calls import was_approved
from hydrad.daemon.engine import Engine
from hydrad.daemon.sessions.tracked import Tracked
from hydrad.daemon.slices import in_slices
from hydrad.protocol.hooks import HookEvent, HookKind, Identity
from hydrad.sessions.lifecycle import FINAL, Input, Phase
from hydrad.sources.hints import Hints
from hydrad.system import clock, jsonl
from hydrad.system.exits import Exits
from hydrad.system.files import Signature, read_document, signature_of
from hydrad.system.processes import Process
from hydrad.system.times import Now

LARGEST_FILE = 1 << 20


class Folder(NamedTuple):
    """A folder in which a client keeps a file about each of its processes."""

    agent: Agent
    root: str  # of the sessions that its files speak of


class Gone(NamedTuple):
    """A session whose process has ended."""

    tracked: Tracked
    client: Client | None
    was_watched: bool  # the daemon was up to see that, and so to hear a goodbye


class Liveness:
    def __init__(self, engine: Engine) -> None:
        self.folders: dict[str, Folder] = {}
        self.has_gone = asyncio.Event()
        self._sessions, self._directory = engine.sessions, engine.directory
        self._streams, self._windows = engine.streams, engine.windows
        self._exits = Exits()
        self._files: dict[str, tuple[Signature, Presence]] = {}  # by path
        self._files_of: dict[str, dict[str, Presence]] = {}  # by session, then by path
        self._users: dict[Process, set[Tracked]] = {}
        self._gone: dict[Tracked, bool] = {}  # each with `Gone.was_watched`

    def watch(self, roots: dict[str, Agent]) -> None:
        """Find the folders of process files. A root from the settings may be in another home."""
        self.folders = {}
        for root, agent in roots.items():
            home, _, name = root.rpartition("/")
            if agent.process_files and name == agent.layout.folder:
                self.folders[f"{home}/{agent.process_files.folder}"] = Folder(agent, root)

    async def start(self) -> None:
        """Find out what has become of the stored sessions' processes."""
        restored = list(self._directory)
        await self.scan()
        now = clock.now()
        for tracked in restored:
            if tracked.session.id in self._files_of:
                continue
            if tracked.session.activity.process:  # its file went while we were down
                self._lose_file(tracked, now)
            elif client := tracked.client:
                tracked.set_client(None)
                self._set_client(tracked, client, now, was_watched=False)

    async def notice_exits(self) -> None:
        while True:
            for process in await self._exits.next():
                self._note_exit(process)

    def hint(self, hints: Hints, now: Now) -> None:
        for path, is_folder in hints.items():
            for file in _files_in(path) if is_folder and path in self.folders else [path]:
                self._read(file, now)

    async def scan(self) -> None:
        """Look at the files and the processes themselves, as events can be lost."""
        paths, now = set(self._files), clock.now()
        for folder in self.folders:
            paths.update(_files_in(folder))
        async for path in in_slices(paths):
            self._read(path, now)
        for process in self._exits.poll():
            self._note_exit(process)
        for tracked in [x for x in self._directory if x.session.activity.approvals.pending]:
            self._notice_approval(tracked, now)

    def adopt(self, tracked: Tracked, now: Now) -> None:
        """Tell a new session what is known of its process already."""
        session = tracked.session
        if presence := self._presence_of(session.parent or session.id):
            if _is_dead(presence):
                self._sessions.advance(tracked, Input.DIED, now)
            elif session.parent is None:
                self._apply(tracked, presence, now)

    def note_hook(self, tracked: Tracked, agent: Agent, pid: int, now: Now) -> None:
        """Learn a session's process from that of its hook, unless a process file knows better."""
        if tracked.session.id in self._files_of or (client := client_behind(agent, pid)) is None:
            return
        if tracked.client != client:
            self._set_client(tracked, client, now)
            if client.is_agent:
                self._learn_flags(tracked, client.process, now)
            self._sessions.save(tracked)

    def knows(self, process: Process) -> bool:
        """Tell whether a process says which its sessions are, by hooks or by a process file."""
        return process in self._users or any(x.process == process for _, x in self._files.values())

    def take_gone(self) -> Gone | None:
        """Return a session whose process has ended. Read its last rows, and then call `end`."""
        while self._gone:
            tracked, was_watched = self._gone.popitem()
            if tracked.life.phase is not Phase.FORGOTTEN:
                return Gone(tracked, tracked.client, was_watched)
        self.has_gone.clear()
        return None

    def end(self, gone: Gone, now: Now) -> None:
        """End a session and its subagents, unless another process has taken it up meanwhile."""
        tracked, name = gone.tracked, gone.tracked.session.id
        for path in list(self._files_of.get(name, ())):
            self._read(path, now)  # the event of its removal may be on its way
        presence = self._presence_of(name)
        if presence and not _is_dead(presence):
            self._apply(tracked, presence, now)
        elif tracked.client == gone.client and tracked.life.phase not in FINAL:
            dialect = AGENTS[tracked.session.agent].dialect
            owes_goodbye = gone.was_watched and (dialect is None or dialect.says_goodbye)
            is_cut_short = owes_goodbye or tracked.session.activity.is_under_way
            for member in self._directory.with_descendants(tracked):
                self._sessions.advance(member, Input.DIED if is_cut_short else Input.CLOSED, now)
            self._set_client(tracked, None, now)
            self._sessions.hear_process(tracked, None, now)

    def release_forgotten(self, now: Now) -> None:
        """Stop watching the processes of the sessions that have been forgotten."""
        for tracked in [tracked for users in self._users.values() for tracked in users]:
            if tracked.life.phase is Phase.FORGOTTEN:
                self._set_client(tracked, None, now)

    def close(self) -> None:
        self._exits.close()

    def _notice_approval(self, tracked: Tracked, now: Now) -> None:
        session, client = tracked.session, tracked.client
        if client and was_approved(session, client.process, now.wall):
            answered = HookEvent(HookKind.PERMISSION_ANSWERED, Identity(session.id))
            self._sessions.hear_hook(tracked, answered, now.wall, now)

    def _read(self, path: str, now: Now) -> None:
        parent, _, name = path.rpartition("/")
        folder = self.folders.get(parent)
        if not (folder and (files := folder.agent.process_files) and files.matches(name)):
            return
        known, signature = self._files.get(path), signature_of(path)
        if signature == (known and known[0]):
            return
        if signature is None:
            del self._files[path]
        else:
            try:
                self._files[path] = signature, files.read(read_document(path, LARGEST_FILE))
            except (OSError, *jsonl.UNREADABLE):  # half written: the rest gives another event
                return
        new = self._files[path][1] if signature else None
        if known and (new is None or new.session != known[1].session):  # as after `/clear`
            del self._files_of[known[1].session][path]
            self._reconsider(known[1].session, folder, now)
        if new and new != (known and known[1]):
            self._files_of.setdefault(new.session, {})[path] = new
            self._reconsider(new.session, folder, now)

    def _reconsider(self, name: str, folder: Folder, now: Now) -> None:
        """Apply a change in the process files of one session."""
        tracked, presence = self._directory.get(name), self._presence_of(name)
        if presence is None:
            del self._files_of[name]
            if tracked is None and not self._sessions.has_ended(name):
                tracked = self._find(name, folder, now)  # a short one is over before it is found
        elif tracked is None and _is_under_way(presence):
            tracked = self._find(name, folder, now)  # it may have waited for its user for hours
        if tracked and tracked.session.agent == folder.agent.name:
            if presence:
                self._apply(tracked, presence, now)
            else:
                self._lose_file(tracked, now)

    def _presence_of(self, name: str) -> Presence | None:
        """Return what the files say of a session. A resumed one may have a dead process's too."""
        files = self._files_of.get(name, {}).values()
        return max(
            files, key=lambda x: (not _is_dead(x), x.turn.time if x.turn else ""), default=None
        )

    def _find(self, name: str, folder: Folder, now: Now) -> Tracked | None:
        files = folder.agent.process_files
        if not (path := files and files.find_transcript(folder.root, name)):
            return None
        if tracked := self._sessions.in_file(folder.agent, Identity(name), path, now):
            self._read_soon(tracked)
        return tracked

    def _apply(self, tracked: Tracked, presence: Presence, now: Now) -> None:
        """Bring a session up to date with its client's process file."""
        process = presence.process
        if _is_dead(presence):
            self._end_soon(tracked, was_watched=True)
            return
        if process and (tracked.client is None or tracked.client.process != process):
            self._gone.pop(tracked, None)
            self._sessions.advance(tracked, Input.SPOKE, now)  # it may have been resumed
            self._read_soon(tracked)
            self._learn_flags(tracked, process, now)
        elif process is None and tracked.session.activity.process is None:
            self._learn_flags(tracked, None, now)
        self._set_client(tracked, process and Client(process, is_agent=True), now)
        self._sessions.hear_process(tracked, presence.turn, now)

    def _learn_flags(self, tracked: Tracked, process: Process | None, now: Now) -> None:
        """Read from a client's command line what sets its window. None is one in a container."""
        for member in self._directory.with_descendants(tracked):
            self._windows.use_process(member.session, process.pid if process else 0)
            if member.session.used is not None:
                self._sessions.reconsider(member, now)

    def _lose_file(self, tracked: Tracked, now: Now) -> None:
        """Take the removal of a process file as its client's goodbye."""
        self._set_client(tracked, None, now)
        self._sessions.hear_process(tracked, None, now)
        for member in self._directory.with_descendants(tracked):
            self._sessions.advance(member, Input.SAID_GOODBYE, now)

    def _read_soon(self, tracked: Tracked) -> None:
        if tracked.stream:
            self._streams.read_soon(tracked.stream)

    def _set_client(
        self, tracked: Tracked, client: Client | None, now: Now, was_watched: bool = True
    ) -> None:
        """Set a session's process, and watch for that process's exit."""
        old = tracked.client
        tracked.set_client(client)
        self._sessions.locate(tracked, *place_of(AGENTS[tracked.session.agent], client), now)
        if old and old != client and (users := self._users.get(old.process)) is not None:
            users.discard(tracked)
            if not users:
                del self._users[old.process]
                self._exits.forget(old.process)
        if client and client.is_agent:
            if self._exits.watch(client.process):
                self._users.setdefault(client.process, set()).add(tracked)
            else:
                self._end_soon(tracked, was_watched)

    def _note_exit(self, process: Process) -> None:
        for tracked in self._users.pop(process, ()):
            self._end_soon(tracked, was_watched=True)

    def _end_soon(self, tracked: Tracked, was_watched: bool) -> None:
        self._gone[tracked] = was_watched
        self.has_gone.set()


def _files_in(folder: str) -> list[str]:
    with suppress(OSError):
        return [f"{folder}/{name}" for name in os.listdir(folder)]
    return []


def _is_dead(presence: Presence) -> bool:
    return presence.process is not None and presence.process.is_gone()


def _is_under_way(presence: Presence) -> bool:
    is_busy = presence.turn is not None and presence.turn.state != "ready"
    return is_busy and presence.process is not None and not _is_dead(presence)
