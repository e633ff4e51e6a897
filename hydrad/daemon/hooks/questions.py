"""Asking a client for its context window. The daemon starts no program, so a supervisor does it."""

from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

import anyio
from msgspec.json import Decoder

from hydrad.agents import AGENTS
from hydrad.context import Mode
from hydrad.daemon.engine import Engine
from hydrad.protocol import encode
from hydrad.protocol.hooks import HookKind
from hydrad.protocol.requests import Refused, WindowQuestion
from hydrad.server.connection import Connection
from hydrad.sessions.clues import Size
from hydrad.sessions.session import Session
from hydrad.system import clock, jsonl

ANSWER_TIMEOUT = 10.0  # one takes 0.1 s on an idle machine
LOOK_EVERY = 1.0

_ANSWER: Decoder[Size | None] = Decoder(Size | None)


class _Subject(NamedTuple):
    session: str  # a main one, which holds the answers for its subagents too
    pid: int
    model: str  # its key; empty for whichever the client starts with


@dataclass
class _Queue:
    """The questions for one supervisor."""

    waiting: deque[tuple[_Subject, WindowQuestion]] = field(default_factory=deque)
    asked: dict[_Subject, bool] = field(default_factory=dict)  # whether an answer came
    changed: anyio.Event = field(default_factory=anyio.Event)

    def notify(self) -> None:
        self.changed.set()
        self.changed = anyio.Event()


class Questions:
    def __init__(self, engine: Engine) -> None:
        self._sessions, self._directory, self._runs = engine.sessions, engine.directory, engine.runs
        self._queues: dict[str, _Queue] = {}  # by run

    async def serve(self, connection: Connection, run: str) -> None:
        """Send a run's supervisor each question in turn, and take in its replies."""
        self._queues[run] = queue = _Queue()
        try:
            while self._runs.is_open(run):
                if queue.waiting:
                    await connection.send(encode(queue.waiting[0][1]))
                    if (reply := await connection.read_line()) is None:
                        return
                    self._take(queue, reply)
                else:
                    with anyio.move_on_after(LOOK_EVERY):
                        await queue.changed.wait()
        finally:
            queue.waiting.clear()
            queue.notify()
            if self._queues.get(run) is queue:
                del self._queues[run]

    async def ask_about(self, session: Session, kind: HookKind) -> None:
        """Ask for a session's window. Wait for the answer only if this verdict depends on it."""
        if (queue := self._queues.get(session.run or "")) is None:
            return
        must_wait = not session.parent and (
            kind in (HookKind.STEP_ENDED, HookKind.TURN_ENDED)
            or (kind is HookKind.PROMPTED and (session.mode or Mode.NORMAL) > Mode.NORMAL)
        )
        with anyio.move_on_after(ANSWER_TIMEOUT):
            while self._is_pending(queue, session) and must_wait:
                await queue.changed.wait()

    def _is_pending(self, queue: _Queue, session: Session) -> bool:
        """Queue the next question that a session needs. Returns True while it waits for one."""
        owner, evidence = session.parent or session.id, session.evidence
        if any(subject.session == owner for subject, _ in queue.waiting):
            return True  # its answer may settle this one too
        pid = (evidence.environment or {}).get(AGENTS[session.agent].windows.pid_variable, "")
        known, named = self._directory.evidence_of(owner), evidence.named()
        if not (pid.isdecimal() and known and self._queues.get(session.run or "") is queue):
            return False
        subject = _Subject(owner, int(pid), evidence.key)
        # A change of its settings ends an answer.
        has_lapsed = queue.asked.get(subject) and not known.find(Size, subject.model, "answered")
        if subject in queue.asked and not has_lapsed:
            return False
        queue.asked[subject], model = False, named.spelling if named else None
        queue.waiting.append((subject, {"agent": session.agent, "pid": int(pid), "model": model}))
        queue.notify()
        return True

    def _take(self, queue: _Queue, reply: bytes) -> None:
        try:
            size = _ANSWER.decode(reply)
        except jsonl.UNREADABLE as error:
            raise Refused("bad_request", f"not a window: {error}") from None
        subject, _ = queue.waiting.popleft()
        if size and (tracked := self._directory.get(subject.session)):
            queue.asked[subject._replace(model=size.model)] = True
            tracked.session.evidence.add(size)
            self._sessions.reconsider_family(tracked, clock.now())
            self._sessions.save(tracked)
        queue.notify()
