"""A scratch home, and the installed commands run inside it."""

import itertools
import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import psutil

from hydrad.client import Client, DaemonUnavailable
from hydrad.protocol.events import LOGGED_TYPES
from hydrad.supervisor.kernel import adopt_orphans
from tests.rig.transcripts import append, call

BIN = Path(sys.executable).parent
ROOT = Path(__file__).parents[2]
FIXTURES = ROOT / "tests" / "fixtures"


def eventually(probe, timeout=15):
    """The first true value of `probe`. The timeout only ends a failing test."""
    deadline = time.monotonic() + timeout
    while not (value := probe()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if not isinstance(content, str | bytes):
        content = json.dumps(content)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


class Home:
    def __init__(self, path, bin=BIN):
        adopt_orphans()  # so that whatever a test starts stays among our descendants
        self.path = Path(path)
        self.env = {"HOME": str(path), "PATH": f"{bin}:/usr/bin:/bin", "LANG": "C.UTF-8"}
        self.state = self.path / ".local/state/hydrad"
        self.socket = self.state / "hydrad.sock"
        self.log = self.state / "events.jsonl"
        self.settings = self.path / ".config/hydrad/config.yaml"
        self.projects = self.path / ".claude/projects"
        self.claude_settings = self.path / ".claude/settings.json"
        self.hydra_state = self.path / ".hydra/logs/state.json"
        self.registry = self.path / ".hydra/registry/models.yaml"
        self.client = Client(self.socket)
        self.daemon = None
        self._levels = itertools.cycle([170_000, 20_000])
        self._processes, self._connections = [], []

    def run(self, *argv, env=None, **options):
        options = {"cwd": self.path, "text": True, "timeout": 90, **options}
        if "input" not in options:
            options["stdin"] = subprocess.DEVNULL
        env = {**self.env, **(env or {})}
        return subprocess.run(list(map(str, argv)), env=env, capture_output=True, **options)

    def spawn(self, *argv, env=None, **options):
        """A process that is killed when the test ends."""
        options = {"cwd": self.path, "stdin": subprocess.DEVNULL, **options}
        process = subprocess.Popen(list(map(str, argv)), env={**self.env, **(env or {})}, **options)
        self._processes.append(process)
        return process

    def serve(self, *prefix, **options):
        with open(self.path / "daemon.err", "ab") as diagnostics:
            self.daemon = self.spawn(*prefix, "hydrad", "serve", stderr=diagnostics, **options)
        eventually(self._ready, timeout=30)
        return self.daemon

    def stop(self, number=signal.SIGTERM):
        self.daemon.send_signal(number)
        return self.daemon.wait(15)

    def kill(self):
        self.stop(signal.SIGKILL)

    def diagnostics(self):
        """Those of `hydrad serve`, and of the daemons that were started on demand."""
        paths = self.path / "daemon.err", self.path / ".local/state/hydrad/daemon.log"
        return "".join(path.read_text() for path in paths if path.exists())

    def session(self, name):
        found = [s for s in self.client.status(name)["sessions"] if s["session"] == name]
        return found[0] if found else None

    def health(self):
        return self.client.status()["health"]

    def connect(self):
        self._connections.append(Connection(self.socket))
        return self._connections[-1]

    def subscribe(self, **fields):
        """To all but `activity` events, which most tests are not about. `types=None` is to all."""
        fields.setdefault("types", sorted(LOGGED_TYPES - {"activity"}))
        connection = self.connect()
        connection.status = connection.ask({"op": "subscribe", **fields})
        assert connection.status["type"] == "status", connection.status
        return connection

    def start_session(self, used=40_000, name="s", **fields):
        """A transcript, and a subscriber that has seen it discovered."""
        events = self.subscribe()
        path = append(self.projects / "p" / f"{name}.jsonl", call(used, **fields))
        assert events.next()["reason"] == "discovered"
        return path, events

    def peak_memory(self):
        with open(f"/proc/{self.daemon.pid}/status") as status:
            return next(int(line.split()[1]) << 10 for line in status if line.startswith("VmHWM"))

    def flip(self, times=1):
        """Cause so many mode events in the session `s`."""
        with closing(Connection(self.socket)) as connection:
            for used in itertools.islice(self._levels, times):
                connection.ask({"op": "record", "session": "s", "model": "m", "used": used})

    def hook(self, payload, *args, env=None):
        done = self.run("hydrad-hook", *args, input=json.dumps(payload), env=env)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    def events(self, *types):
        """The whole log, rotated files too."""
        rotated = sorted(self.state.glob("events.jsonl.*"), key=lambda p: -int(p.suffix[1:]))
        lines = (line for path in [*rotated, self.log] for line in path.read_bytes().splitlines())
        return [event for event in map(json.loads, lines) if not types or event["type"] in types]

    def processes(self, name=None):
        """Those that were started in this home and still run, but for `daemon`.

        Any of them may end at once, so ask none for its name afterwards.
        """
        found = []
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                ours = process.environ().get("HOME") == str(self.path)
                ours = ours and name in (None, process.name())
                found += [process] * (ours and process.pid != getattr(self.daemon, "pid", None))
        return found

    def close(self):
        for connection in self._connections:
            connection.close()
        for process in self._processes:
            with process:
                process.kill()
        while left := self.processes():
            for process in left:
                with suppress(psutil.Error):
                    process.kill()
        for orphan in psutil.Process().children():
            with suppress(psutil.Error):
                if orphan.status() == psutil.STATUS_ZOMBIE:
                    orphan.wait(0)

    def _ready(self):
        assert self.daemon.poll() is None, self.diagnostics()
        with suppress(DaemonUnavailable):
            return not self.client.status()["health"]["on_demand"]
        return None


class Connection:
    """The socket as `socat` would use it."""

    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(20)
        self.socket.connect(os.fspath(path))
        self.lines = self.socket.makefile("rb")

    def send(self, request):
        self.socket.sendall(
            request if isinstance(request, bytes) else json.dumps(request).encode() + b"\n"
        )

    def next(self):
        return json.loads(self.lines.readline())

    def ask(self, request):
        self.send(request)
        return self.next()

    def until(self, **fields):
        """The messages up to and including the first with these fields."""
        seen = [self.next()]
        while not fields.items() <= seen[-1].items():
            seen.append(self.next())
        return seen

    def close(self):
        self.lines.close()
        self.socket.close()


def links(events):
    return [(event["from"], event["to"]) for event in events if event["type"] == "mode"]


def unbroken_chains(events):
    """Asserts that `seq` is contiguous and each chain whole. Returns each open chain's mode."""
    first = events[0]["seq"]
    assert [event["seq"] for event in events] == list(range(first, first + len(events)))
    modes, activities = {}, {}
    for event in events:
        if event["type"] == "mode":
            assert event["from"] == modes.get(event["session"]), event
            assert event["from"] != event["to"] == event["mode"], event
            modes[event["session"]] = event["to"]
        elif event["type"] == "activity":
            assert event["session"] in modes, event
            assert event["from"] == activities.get(event["session"]), event
            assert event["from"] != event["to"] == event["activity"], event
            activities[event["session"]] = event["to"]
        elif event["type"] == "ended":
            activities.pop(event["session"], None)
            del modes[event["session"]]
    return modes
