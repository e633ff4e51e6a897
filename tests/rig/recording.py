"""Recording a real client's hooks and files, and playing them to the daemon's parts, changed."""

import json
import os
import shutil
import socketserver
import sqlite3
import threading
import time
from contextlib import closing, suppress
from types import SimpleNamespace
from typing import NamedTuple

import anyio.lowlevel

from hydrad.agents import AGENTS
from hydrad.daemon.hooks import waiting
from hydrad.protocol.requests import Refused
from hydrad.runs.endings import Exit, ending_of
from hydrad.system import clock
from hydrad.system.times import Now
from tests.rig import opencode
from tests.rig.in_process import InProcess

_STILL = 0.15  # seconds, after which a client has written all that it will before a hook's answer
_TABLES = {
    "session": "id, parent_id, directory, version, time_created, time_updated",
    "event": "id, aggregate_id, seq, type, data",
}


class Moment(NamedTuple):
    time: float
    files: dict  # by path: a list of rows, or the bytes of any other file
    calls: int  # to the model, so far
    header: dict | None = None  # of the hook that came then; None at the end
    payload: dict | None = None


def record(client, command):
    """Run a command with hydrad's hooks installed, and return a `Moment` for each and the end."""
    root, moments, lock = AGENTS[client.profile.agent].root, [], threading.Lock()

    def moment(*hook):
        calls = sum(answer.kind == "step" for answer in client.api.ledger)
        return Moment(time.time(), _files_under(root), calls, *hook)

    class Hook(socketserver.StreamRequestHandler):
        def handle(self):
            header = json.loads(self.rfile.readline())
            payload = json.loads(self.rfile.read(header["size"]))
            with lock:
                _wait_until_still(root)
                moments.append(moment(header, payload))
            self.wfile.write(b"+\n")

    client.run("hydrad", "install", "--no-service", check=True)
    socket = client.home.path / "recorder.sock"
    with socketserver.ThreadingUnixStreamServer(str(socket), Hook) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        env = {"HYDRAD_SOCKET": str(socket), "HYDRAD_RUN": "run-000000000000"}
        done = client.run(*command, env=env, timeout=240)
        server.shutdown()
    assert done.returncode == 0, done.stderr
    return [*moments, moment()]


def _wait_until_still(root):
    def sizes():
        return {path: path.stat().st_size for path in root.rglob("*.json*") if path.is_file()}

    before = None
    while before != (before := sizes()):
        time.sleep(_STILL)


def _files_under(root):
    files = {}
    for path in filter(os.path.isfile, root.rglob("*")):
        if path.name == "opencode.db":
            files[path] = _database_rows(path)
        elif path.name.endswith((".jsonl", ".telemetry.json")):
            files[path] = list(map(json.loads, path.read_bytes().split(b"\n")[:-1]))
        elif path.name.endswith((".meta.json", ".project_root")):
            files[path] = path.read_bytes()
    return files


def _database_rows(path):
    with closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as database:
        sessions, events = (
            database.execute(f"SELECT {columns} FROM {table} ORDER BY rowid").fetchall()
            for table, columns in _TABLES.items()
        )
    by_id = {session[0]: session for session in sessions}
    return [
        {"type": kind, "data": json.loads(data), "_place": (by_id[session], id, number)}
        for id, session, number, kind, data in events
    ]


class Result(NamedTuple):
    status: int
    calls: int  # to the model, by the time that the run was stopped
    event: dict  # `run_ended`


class Player:
    """Plays a recording in the home in which it was made, on the recording's own clock."""

    def __init__(self, home, agent, monkeypatch):
        self._home, self._root = home, AGENTS[agent].root
        self._wall = self._steady = 0.0
        self._on_hold = None
        monkeypatch.setattr(clock, "now", lambda: Now(self._wall, self._steady))
        monkeypatch.setattr(waiting, "anyio", SimpleNamespace(sleep=self._hold))

    async def play(self, moments, options, rows_after=0.0):
        """Play some moments under a run with these options, until the run is stopped.

        With `rows_after`, no row is written until the end, or until a hook has been held for so
        many seconds.
        """
        for folder in self._root, self._home.state:
            shutil.rmtree(folder, ignore_errors=True)
        self._written, self._wall, self._steady = (
            {},
            moments[0].header["time"] - 1,
            time.monotonic(),
        )
        await (parts := InProcess(self._home)).start()
        engine = parts.engine
        opened = engine.runs.start_supervised(
            {"run": "run-000000000000", **options}, 0, clock.now()
        )
        try:
            for moment in moments:
                await self._play_one(parts, moment, rows_after)
                if opened.run.refuses:
                    break
            else:
                await parts.daemon.reader.catch_up_run(opened)
                engine.audit.check_finished_run(opened, clock.now())
            ending = ending_of(opened.run.record(clock.now()))
            status = ending.status if ending else 0
            return Result(status, moment.calls, engine.end_run(opened, Exit(status), clock.now()))
        finally:
            parts.kill()

    async def _play_one(self, parts, moment, rows_after):
        self._steady += max(moment.time - self._wall, 0)
        self._wall, due = moment.time, self._steady + rows_after

        def write_when_due():
            if self._steady >= due or not moment.header:
                self._write(moment)

        self._on_hold = write_when_due
        write_when_due()
        await parts.read_everything()
        if moment.payload is not None:
            header = moment.header | {"patience": 115.0, "supervised": True}
            with suppress(Refused):  # as a payload that cannot be read is
                await parts.hook(moment.payload, **header)

    async def _hold(self, seconds):
        passed = max(seconds, 0.1) if seconds < waiting.LOOK_RARELY else 10
        self._wall, self._steady = self._wall + passed, self._steady + passed
        self._on_hold()
        await anyio.lowlevel.checkpoint()

    def _write(self, moment):
        for path, content in moment.files.items():
            before, self._written[path] = self._written.get(path, []), content
            if content == before:
                continue
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, bytes):
                path.write_bytes(content)
            elif path.suffix == ".db":
                _insert(path, content[len(before) :])
            else:
                has_grown = content[: len(before)] == before
                with open(path, "a" if has_grown else "w") as file:
                    rows = content[len(before) :] if has_grown else content
                    file.writelines(f"{json.dumps(row, separators=(',', ':'))}\n" for row in rows)
            os.utime(path, (moment.time, moment.time))


def _insert(path, rows):
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript(opencode.SCHEMA)
        for row in rows:
            session, id, number = row["_place"]
            database.execute("INSERT OR IGNORE INTO session VALUES (?, ?, ?, ?, ?, ?)", session)
            event = id, session[0], number, row.get("type", ""), json.dumps(row.get("data", {}))
            database.execute("INSERT INTO event VALUES (?, ?, ?, ?, ?)", event)
