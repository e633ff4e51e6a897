"""A real nats-server on loopback, and hosts that forward to it."""

import asyncio
import json
import re
import signal
import socket
import subprocess
import threading
from contextlib import ExitStack, closing, contextmanager, suppress

import nats
import pytest
from anyio.from_thread import start_blocking_portal
from nats.js.errors import ServiceUnavailableError

from hydrad.client import AsyncClient, Client
from hydrad.fleet.stores import STORES
from tests.rig.clients import program
from tests.rig.home import ROOT, Home, eventually, put


class Nats:
    def __init__(self, home, config="", jetstream=True, name="nats"):
        self.home, self.folder, self.port = home, home.path / name, -1
        self._argv = [program("nats-server"), "-c", put(self.folder / "nats.conf", config + "\n")]
        self._argv += ["-js", "-sd", self.folder / "store"] * jetstream
        self.start()
        self.url = f"nats://127.0.0.1:{self.port}"
        self.client = Client(nats=self.url)

    def start(self):
        """On a port that the server picks, and after a stop on the same one."""
        options = "-a", "127.0.0.1", "-p", self.port, "--ports_file_dir", self.folder
        self.process = self.home.spawn(*self._argv, *options, stderr=subprocess.DEVNULL)
        self.port = eventually(self._listening_on)

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        self.process.wait(15)

    def admin(self, action, timeout=5):
        """The result of `action(js)`, as an operator's tool would get it."""

        async def run():
            async with await nats.connect(self.url) as connection:
                return await action(connection.jetstream(timeout=timeout))

        return asyncio.run(run())

    def stored(self):
        """Every message in the stream, read without hydrad."""

        async def read(js):
            state = (await js.stream_info("HYDRAD_EVENTS")).state
            numbers = range(state.first_seq, state.last_seq + 1) if state.messages else ()
            return [await js.get_msg("HYDRAD_EVENTS", number) for number in numbers]

        return self.admin(read)

    def events(self):
        return [json.loads(message.data) for message in self.stored()]

    def hosts(self):
        """Whether each host is lost."""
        return {host["host"]: host["lost"] for host in self.client.status()["hosts"]}

    def modes(self):
        return {(s["host"], s["session"]): s["mode"] for s in self.client.status()["sessions"]}

    def _listening_on(self):
        assert self.process.poll() is None, "nats-server did not start"
        with suppress(FileNotFoundError, ValueError):
            ports = json.loads((self.folder / f"nats-server_{self.process.pid}.ports").read_text())
            return int(ports["nats"][0].rpartition(":")[2])
        return None


class Cluster(Nats):
    """Three servers. What a `Nats` reads, it reads through any that is up."""

    def __init__(self, home, config=""):
        with ExitStack() as stack:  # each must know the others' ports before they start
            held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(3)]
            addresses = [f"127.0.0.1:{sock.getsockname()[1]}" for sock in held]
        routes = [f"nats://{address}" for address in addresses]
        self.nodes = {}
        for name, address in zip(("n0", "n1", "n2"), addresses, strict=True):
            cluster = f'cluster {{ name: c, listen: "{address}", routes: {json.dumps(routes)} }}'
            self.nodes[name] = Nats(home, f"server_name: {name}\n{cluster}\n{config}", name=name)
        self.url = ",".join(node.url for node in self.nodes.values())
        self.client = Client(nats=self.url)

    def admin(self, action):
        """Tried until it is answered, since a cluster drops requests while it elects."""

        def attempt():
            node = next(node for node in self.nodes.values() if node.process.poll() is None)
            with suppress(TimeoutError, ServiceUnavailableError):
                return [node.admin(action, timeout=1)]
            return None

        return eventually(attempt, timeout=60)[0]

    def stream(self, name):
        return self.admin(lambda js: js.stream_info(name))

    def is_replicated(self):
        """Whether every store is up to date on all three servers."""
        groups = (self.stream(store.stream).cluster for store in STORES)
        return all([peer.current for peer in g.replicas or ()] == [True, True] for g in groups)


class Host(Home):
    """A machine: a home of its own, a daemon, and a forwarder."""

    def __init__(self, path, name):
        super().__init__(path)
        self.name = name
        self.projects.mkdir(parents=True)

    def forward(self, url, env=None, ready=True):
        before = len(self.diagnostics())
        with open(self.path / "daemon.err", "ab") as diagnostics:
            argv = "hydrad", "forward", "--nats", url, "--host", self.name
            self.forwarder = self.spawn(*argv, env=env, stderr=diagnostics)
        eventually(lambda: not ready or "forwarding to" in self.diagnostics()[before:], timeout=30)
        return self.forwarder

    def stop_forwarder(self, number=signal.SIGTERM):
        self.forwarder.send_signal(number)
        return self.forwarder.wait(15)

    def at(self, pct, session="s"):
        return self.client.record(session, "m", pct * 1000, window=100_000)

    def flap(self, times, session="s"):
        """One event each time."""
        for _ in range(times):
            now = self.session(session)
            self.at(10 if now and now["pct"] > 10 else 85, session)


class Fleet:
    def __init__(self, home):
        self.home, self.hosts = home, []

    def host(self, name, url=None, env=None):
        host = Host(self.home.path / f"h{len(self.hosts)}", name)
        self.hosts.append(host)
        host.serve()
        if url:
            host.forward(url, env)
        return host

    def close(self):
        for host in self.hosts:
            host.close()
        for host in self.hosts:
            assert "Traceback" not in host.diagnostics(), host.diagnostics()


class Listener:
    """Keeps all that a subscription yields, until it is closed."""

    def __init__(self, client, **options):
        self.messages = []
        self._stack = ExitStack()
        portal = self._stack.enter_context(start_blocking_portal())
        self._stack.callback(portal.start_task_soon(self._listen, client, options).cancel)
        eventually(lambda: self.messages)

    def of(self, **fields):
        return [message for message in self.messages if fields.items() <= message.items()]

    def close(self):
        self._stack.close()

    async def _listen(self, client, options):
        async for message in client.subscribe(**options):
            self.messages.append(message)


def documented_users():
    """The users in docs/reference/fleet.md, with the password `secret`.

    With no login, one may do anything.
    """
    [config] = re.findall(
        "```conf\n(.*?)```", (ROOT / "docs/reference/fleet.md").read_text(), re.DOTALL
    )
    config = config.replace("users: [", "users: [\n{ user: admin, password: secret }")
    return re.sub(r"\$\w+_PASSWORD", "secret", config) + "no_auth_user: admin\n"


def as_logged(events):
    """Without what the fleet adds."""
    added = {"host", "late", "fleet_seq", "fleet_epoch"}
    return [
        {k: v for k, v in event.items() if k not in added} for event in events if "seq" in event
    ]


@contextmanager
def writing(*hosts, every=0.01):
    done = threading.Event()

    def write():
        while not done.wait(every):
            for host in hosts:
                host.flap(1)

    thread = threading.Thread(target=write)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def more_events(host, count=20):
    target = host.client.status()["seq"] + count
    eventually(lambda: host.client.status()["seq"] >= target)


def assert_arrives_once(host, events):
    """`events` gives all that the fleet has had so far."""
    log = host.events()

    def arrived():
        return as_logged(event for event in events() if event.get("host") == host.name)

    eventually(lambda: log[-1] in arrived(), timeout=60)
    assert arrived() == log


@pytest.fixture
def server(home):
    return Nats(home)


@pytest.fixture
def fleet(home):
    with closing(Fleet(home)) as machines:
        yield machines


@pytest.fixture
def listen(server):
    with ExitStack() as stack:
        client = AsyncClient(nats=server.url)
        yield lambda **options: stack.enter_context(closing(Listener(client, **options)))
