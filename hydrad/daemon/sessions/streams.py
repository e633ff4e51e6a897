"""The files that the daemon follows, the folders that they are in, and which are yet to be read."""

import asyncio
from collections.abc import Iterator

from hydrad.agents import AGENTS
from hydrad.agents.interface.agent import Agent
from hydrad.daemon.sessions.stream import Stream
from hydrad.daemon.sessions.tracked import Tracked
from hydrad.system.files import Signature, as_text


class Streams:
    def __init__(self) -> None:
        self.by_path: dict[str, Stream] = {}
        self.roots: dict[str, Agent] = {}  # the folders that are watched
        self.all_found = asyncio.Event()  # set once every root has been swept
        self.has_unread = asyncio.Event()
        self._unread: dict[Stream, None] = {}  # an ordered set
        self._released: list[tuple[str, Signature | None]] = []

    def __iter__(self) -> Iterator[Stream]:
        return iter(self.by_path.values())

    @property
    def behind(self) -> int:
        return len(self._unread)

    def is_behind(self, stream: Stream | None) -> bool:
        return stream in self._unread

    def with_possible_format_problems(self) -> list[Stream]:
        """Return the streams that a report on formats must look at. Usually there are none."""
        doubted = [stream for stream in self if stream.may_have_format_problem]
        for stream in doubted:
            stream.check_format()
        return [stream for stream in doubted if stream.may_have_format_problem]

    def watch(self, roots: dict[str, Agent]) -> None:
        self.roots = roots

    def root_of(self, path: str) -> str | None:
        inside = (root for root in self.roots if path.startswith(f"{root}/"))
        return max(inside, key=len, default=None)

    def account_of(self, agent: Agent, path: str | None) -> str:
        """Return the folder of the profile that a transcript belongs to: each has its own login."""
        if path is None:
            return as_text(str(agent.home))
        root, inside = self.root_of(path), f"/{agent.layout.folder}"
        if root:
            return as_text(root.removesuffix(inside))
        return as_text(path.rpartition(f"{inside}/")[0] or str(agent.home))

    def account_behind(self, tracked: Tracked) -> str:
        """Return the folder of the profile that a session's transcript belongs to."""
        agent = AGENTS[tracked.session.agent]
        return self.account_of(agent, tracked.stream.path if tracked.stream else None)

    def add(self, stream: Stream) -> Stream:
        self.by_path[stream.path] = stream
        return stream

    def move(self, stream: Stream, path: str) -> None:
        del self.by_path[stream.path]
        stream.move_to(path)
        self.add(stream)

    def release(self, stream: Stream) -> None:
        """Stop following a file whose sessions have all been forgotten."""
        del self.by_path[stream.path]
        self._unread.pop(stream, None)
        self._released.append((stream.path, stream.read_to_end))

    def take_released(self) -> list[tuple[str, Signature | None]]:
        """Return the files that were let go since the last call, each as it was when last read."""
        released, self._released = self._released, []
        return released

    def read_soon(self, stream: Stream) -> None:
        self._unread[stream] = None
        self.has_unread.set()

    def next_unread(self) -> Stream | None:
        return next(iter(self._unread), None)

    def take(self, stream: Stream) -> bool:
        """Take a stream out of the queue, to read it. Returns False if it is no longer followed."""
        self._unread.pop(stream, None)
        return self.by_path.get(stream.path) is stream
