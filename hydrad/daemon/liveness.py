"""The process behind each session, known from its client's process file or from its hooks."""

import os
from contextlib import suppress
from typing import NamedTuple

import anyio

from hydrad.agents import AGENTS
from hydrad.agents.interface import Agent
from hydrad.agents.presence import Presence
from hydrad.agents.running_calls import was_approved
from hydrad.agents.windows import SessionWindows
from hydrad.daemon.follower import Follower
from hydrad.daemon.sessions import Sessions
from hydrad.daemon.slices import in_slices
from hydrad.daemon.tracked import Client, Tracked
from hydrad.protocol.hooks import HookEvent, Identity, Occasion
from hydrad.sessions.lifecycle import FINAL, Input
from hydrad.sources.hints import Hints
from hydrad.system import clock, jsonl
from hydrad.system.exits import Exits
from hydrad.system.files import Signature, read_document, signature_of
from hydrad.system.processes import Process, caller_of, program_names

LARGEST_FILE = 1 << 20
LAST_ROWS_PATIENCE = 0.5  # for reading what a dead process wrote


class Folder(NamedTuple):
    agent: Agent
    root: str  # of the sessions that its files speak of


class Liveness:
    def __init__(self, sessions: Sessions, follower: Follower, windows: SessionWindows) -> None:
        self.folders: dict[str, Folder] = {}
        self._sessions, self._follower, self._windows = sessions, follower, windows
        self._exits = Exits()
        self._files: dict[str, tuple[Signature, Presence]] = {}  # by path
        self._files_of: dict[str, dict[str, Presence]] = {}  # by session, then by path
        self._users: dict[Process, set[Tracked]] = {}
        self._gone: dict[Tracked, bool] = {}  # each with whether we saw its process go
        self._wake = anyio.Event()
        sessions.on_begun.append(self._adopt)
        sessions.on_forgotten.append(lambda tracked: self._set_client(tracked, None))

    def configure(self, roots: dict[str, Agent]) -> None:
        """A root from the settings has process files too if it is part of another home."""
        self.folders = {}
        for root, agent in roots.items():
            home, _, name = root.rpartition("/")
            if agent.process_files and name == agent.layout.folder:
                self.folders[f"{home}/{agent.process_files.folder}"] = Folder(agent, root)

    async def start(self) -> None:
        """Before any session is announced, so that one whose process has died never is."""
        restored = list(self._sessions.tracked.values())
        await self.scan()
        for tracked in restored:
            if tracked.session.id in self._files_of:
                continue
            if tracked.session.activity.process:  # its file went while we were down
                self._lose_file(tracked)
            elif client := tracked.client:
                tracked.client = None
                self._set_client(tracked, client, was_watched=False)
        await self._end_gone()

    async def run(self) -> None:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._notice_exits)
            while True:
                await self._wake.wait()
                self._wake = anyio.Event()
                await self._end_gone()

    def hint(self, hints: Hints) -> None:
        for path, is_folder in hints.items():
            for file in _files_in(path) if is_folder and path in self.folders else [path]:
                self._read(file)

    async def scan(self) -> None:
        """File events can be lost, so the files themselves are looked at too."""
        paths = set(self._files)
        for folder in self.folders:
            paths.update(_files_in(folder))
        async for path in in_slices(paths):
            self._read(path)
        for process in self._exits.poll():
            self._note_exit(process)
        for tracked in [
            x for x in self._sessions.tracked.values() if x.session.activity.approvals.pending
        ]:
            self._notice_approval(tracked)

    def _notice_approval(self, tracked: Tracked) -> None:
        session, client, now = tracked.session, tracked.client, clock.now()
        if client and was_approved(session, client.process, now.wall):
            answered = HookEvent(Occasion.PERMISSION_ANSWERED, Identity(session.id))
            self._sessions.hear_hook(tracked, answered, now.wall, now)

    def note_hook(self, tracked: Tracked, agent: Agent, pid: int) -> None:
        """`pid` is the hook's own process. A process file knows better."""
        if tracked.session.id in self._files_of or (caller := caller_of(pid)) is None:
            return
        if tracked.client is None or tracked.client.process != caller:
            programs = agent.launcher.programs if agent.launcher else ()
            programs += agent.dialect.callers if agent.dialect else ()
            is_agent = not program_names(caller.pid).isdisjoint(programs)
            self._set_client(tracked, Client(caller, is_agent))
            if is_agent:
                self._learn_flags(tracked, caller)
            self._sessions.save(tracked)

    def close(self) -> None:
        self._exits.close()

    def _read(self, path: str) -> None:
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
            self._reconsider(known[1].session, folder)
        if new and new != (known and known[1]):
            self._files_of.setdefault(new.session, {})[path] = new
            self._reconsider(new.session, folder)

    def _reconsider(self, name: str, folder: Folder) -> None:
        tracked, presence = self._sessions.tracked.get(name), self._presence_of(name)
        if presence is None:
            del self._files_of[name]
            if tracked is None and not self._sessions.has_ended(name):
                tracked = self._find(name, folder)  # a short one is over before it is found
        elif tracked is None:
            self._find_silent(presence, folder)
        if tracked and tracked.session.agent == folder.agent.name:
            if presence:
                self._apply(tracked, presence)
            else:
                self._lose_file(tracked)

    def _presence_of(self, name: str) -> Presence | None:
        """A session that was resumed may have a dead process's file as well."""
        files = self._files_of.get(name, {}).values()
        return max(
            files, key=lambda x: (not _is_dead(x), x.turn.time if x.turn else ""), default=None
        )

    def _find_silent(self, presence: Presence, folder: Folder) -> None:
        """One that has waited for hours still needs its user."""
        is_under_way = presence.turn and presence.turn.state != "ready" and presence.process
        if is_under_way and not _is_dead(presence):
            self._find(presence.session, folder)

    def _find(self, name: str, folder: Folder) -> Tracked | None:
        files = folder.agent.process_files
        if not (path := files and files.find_transcript(folder.root, name)):
            return None
        if tracked := self._follower.follow(folder.agent, Identity(name), path, clock.now()):
            self._read_soon(tracked)
        return tracked

    def _adopt(self, tracked: Tracked) -> None:
        session = tracked.session
        if presence := self._presence_of(session.parent or session.id):
            if _is_dead(presence):
                self._sessions.advance(tracked, Input.DIED, clock.now())
            elif session.parent is None:
                self._apply(tracked, presence)

    def _apply(self, tracked: Tracked, presence: Presence) -> None:
        process, now = presence.process, clock.now()
        if _is_dead(presence):
            self._end_soon(tracked, was_watched=True)
            return
        if process and (tracked.client is None or tracked.client.process != process):
            self._gone.pop(tracked, None)
            self._sessions.advance(tracked, Input.SPOKE, now)  # it may have been resumed
            self._read_soon(tracked)
            self._learn_flags(tracked, process)
        elif process is None and tracked.session.activity.process is None:
            self._learn_flags(tracked, None)
        self._set_client(tracked, process and Client(process, is_agent=True))
        self._sessions.hear_process(tracked, presence.turn, now)

    def _learn_flags(self, tracked: Tracked, process: Process | None) -> None:
        """Nothing else shows what a flag has set. A container's process is out of our sight."""
        for member in self._sessions.with_subagents(tracked):
            self._windows.use_process(member.session, process.pid if process else 0)
            if member.session.used is not None:
                self._sessions.reconsider(member, clock.now())

    def _lose_file(self, tracked: Tracked) -> None:
        """To remove it is the client's goodbye."""
        self._set_client(tracked, None)
        self._sessions.hear_process(tracked, None, now := clock.now())
        for member in self._sessions.with_subagents(tracked):
            self._sessions.advance(member, Input.SAID_GOODBYE, now)

    def _read_soon(self, tracked: Tracked) -> None:
        if tracked.stream:
            self._follower.read_soon(tracked.stream)

    def _set_client(
        self, tracked: Tracked, client: Client | None, was_watched: bool = True
    ) -> None:
        old, tracked.client = tracked.client, client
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

    async def _notice_exits(self) -> None:
        while True:
            for process in await self._exits.next():
                self._note_exit(process)

    def _note_exit(self, process: Process) -> None:
        for tracked in self._users.pop(process, ()):
            self._end_soon(tracked, was_watched=True)

    def _end_soon(self, tracked: Tracked, was_watched: bool) -> None:
        self._gone[tracked] = was_watched
        self._wake.set()

    async def _end_gone(self) -> None:
        while self._gone:
            tracked, was_watched = self._gone.popitem()
            client, name = tracked.client, tracked.session.id
            members = self._sessions.with_subagents(tracked)
            for member in members:
                if member.life.is_loud:
                    await self._follower.catch_up(member, LAST_ROWS_PATIENCE / len(members))
            for path in list(self._files_of.get(name, ())):
                self._read(path)  # the event of its removal may be on its way
            presence = self._presence_of(name)
            if presence and not _is_dead(presence):
                self._apply(tracked, presence)
            elif tracked.client == client and tracked.life.phase not in FINAL:
                # While we were down, a goodbye would have gone unheard.
                dialect = AGENTS[tracked.session.agent].dialect
                owes_goodbye = was_watched and (dialect is None or dialect.says_goodbye)
                is_cut_short = owes_goodbye or tracked.session.activity.is_under_way
                last, now = Input.DIED if is_cut_short else Input.CLOSED, clock.now()
                for member in members:
                    self._sessions.advance(member, last, now)
                self._set_client(tracked, None)
                self._sessions.hear_process(tracked, None, now)


def _files_in(folder: str) -> list[str]:
    with suppress(OSError):
        return [f"{folder}/{name}" for name in os.listdir(folder)]
    return []


def _is_dead(presence: Presence) -> bool:
    return presence.process is not None and presence.process.is_gone()
