"""The real clients from `make clients`, shut in a network namespace with the mock API."""

import functools
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from tests.rig.api import Api
from tests.rig.home import ROOT, put
from tests.rig.profiles import OLDEST, PROFILES
from tests.rig.profiles.profile import MARK as MARK

MODULES = ROOT / ".clients/node_modules"
BINARIES = {
    **{profile.program: profile.binary for profile in PROFILES.values()},
    **{release: profile.binary for release, profile in OLDEST.items()},
    "ccusage": "@ccusage/ccusage-linux-*/bin/ccusage",
    "tokscale": "@tokscale/cli-linux-*/bin/tokscale",
    "ccstatusline": "ccstatusline/dist/ccstatusline.js",
}
AS_USER = os.geteuid() != 0
UNSHARE = ["unshare", "--net", *["--map-root-user"] * AS_USER]

# Runs in the new namespace: brings loopback up, hands a listening socket out, and stays.
_KEEPER = """
import fcntl, socket, struct, sys
listener = socket.socket()
fcntl.ioctl(listener, 0x8914, struct.pack("16sH22x", b"lo", 1))
listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
listener.bind(("127.0.0.1", 28080))  # a port that the kernel chose would be lost in `disconnect`
listener.listen(128)
channel = socket.socket(fileno=0)
socket.send_fds(channel, [b"."], [listener.fileno()])
channel.recv(1)
"""


def binary(name):
    return next(MODULES.glob(BINARIES[name]), None)


def require(present, reason):
    """Skips where something is absent, except in CI, which must have everything."""
    if not present:
        (pytest.fail if os.environ.get("HYDRAD_TEST_EVERYTHING") else pytest.skip)(reason)


def program(name):
    found = shutil.which(name, path=f"{os.environ.get('PATH', '')}:/usr/sbin")
    require(found, f"{name} is not installed")
    return found


def own_etc(home):
    """The prefix that gives a command the home's `etc` as its /etc."""
    unshare = ["unshare", "--mount", *["--map-root-user"] * AS_USER]
    require(home.run(*unshare, "true").returncode == 0, "mount namespaces are not allowed")
    (etc := home.path / "etc").mkdir(exist_ok=True)
    for name in "passwd", "group", "ld.so.cache":
        shutil.copy(f"/etc/{name}", etc)
    return *unshare, "sh", "-c", 'mount --bind "$0" /etc && exec "$@"', etc


@functools.cache
def _node():
    """That of `make clients`, or else the user's; and its version."""
    found = shutil.which("node", path=f"{ROOT}/.clients/node/bin:{os.environ.get('PATH', '')}")
    said = subprocess.check_output([found, "--version"], text=True) if found else "v0"
    return found, tuple(map(int, re.findall(r"\d+", said)))


class Sandbox:
    """`enter` is the prefix that runs a command where only the mock can be reached."""

    def __init__(self, home, release):
        """`release` is an agent's name for its pinned client, or a key of OLDEST."""
        self.profile = profile = (PROFILES | OLDEST)[release]
        client, (node, node_version) = profile.program, _node()
        installed = binary(release if release in OLDEST else client)
        require(installed, f"{release} is not installed: run `make clients`")
        require(
            node_version >= profile.node,
            f"{client} needs Node {'.'.join(map(str, profile.node))}: "
            "install micromamba, and run `make clients`",
        )
        require(home.run(*UNSHARE, "true").returncode == 0, "network namespaces are not allowed")
        self.home, self.api = home, Api(profile)
        self._channel, theirs = socket.socketpair()
        with theirs:
            keeper = home.spawn(*UNSHARE, sys.executable, "-c", _KEEPER, stdin=theirs)
        self._keeper = keeper.pid
        self.api.socket.close()
        self.api.socket = socket.socket(fileno=socket.recv_fds(self._channel, 1, 1)[1][0])
        threading.Thread(target=self.api.serve_forever, args=(0.05,), daemon=True).start()
        user = ["--user", "--preserve-credentials"] * AS_USER
        self.enter = ["nsenter", f"--target={keeper.pid}", "--net", *user]

        self._url = url = f"http://127.0.0.1:{self.api.socket.getsockname()[1]}"
        self.project = home.path / "project"
        self.project.mkdir(exist_ok=True)  # several sandboxes can share a home
        put(home.path / "bin/systemctl", "#!/bin/sh\nexit 1\n").chmod(0o755)  # never the real one
        (home.path / "bin" / client).symlink_to(installed)
        if profile.node and not (home.path / "bin/node").exists():
            (home.path / "bin/node").symlink_to(node)
        self.env = {
            "PATH": f"{home.path}/bin:{home.env['PATH']}",
            "TMPDIR": str(home.path),
            **profile.configure(home.path, url),
        }

    def add(self, agent):
        """A second client, for the same mock."""
        profile = PROFILES[agent]
        (self.home.path / "bin" / profile.program).symlink_to(binary(profile.program))
        self.env |= profile.configure(self.home.path, self._url)

    def give_up_quickly(self):
        """Have the client retry a failed request as little, and as soon, as it can be made to."""
        self.api.hurries_retries = True
        self.env |= self.profile.give_up_quickly(self.home.path)

    def allow_services(self):
        """Give the client a /tmp and a /run of its own, so that its service meets no other.

        Call this before anything that can start one. It also keeps the client from systemd.
        """
        for name in "systemd-run", "busctl", "loginctl":
            put(self.home.path / "bin" / name, "#!/bin/sh\nexit 1\n").chmod(0o755)
        own, mounts = self.home.path / "own", []
        needed = (
            ROOT,
            MODULES,
            sys.prefix,
            self.home.env.get("XDG_CACHE_HOME", ROOT),
            self.home.path,
        )
        for folder in (Path(each).resolve() for each in needed):
            if folder.is_relative_to("/tmp"):
                mounts.append((folder, own / folder.relative_to("/")))
        mounts += [(own / "run", Path("/run")), (own / "tmp", Path("/tmp"))]
        for folder in own / "run", own / "tmp", *(target for _, target in mounts[:-2]):
            folder.mkdir(parents=True, exist_ok=True)
        lines = [shlex.join(["mount", "-n", "--bind", str(x), str(y)]) for x, y in mounts]
        lines[-1] = lines[-1].replace("--bind", "--rbind")
        self.enter += ["unshare", "--mount", "sh", "-ec", "\n".join([*lines, 'exec "$@"']), "sh"]

    def run(self, *argv, env=None, **options):
        env = {**self.env, **(env or {})}
        return self.home.run(*self.enter, *argv, env=env, cwd=self.project, **options)

    def spawn(self, *argv, env=None, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **options}
        env = {**self.env, **(env or {})}
        return self.home.spawn(*self.enter, *argv, env=env, cwd=self.project, **options)

    def terminal(self, *argv, **options):
        """Start an interactive client, past its first-run questions."""
        from tests.rig.terminal import Terminal

        self.profile.skip_welcome(self.home.path, self.project)
        return Terminal(self.home, *self.enter, *argv, env=self.env, cwd=self.project, **options)

    def settings(self):
        """The content of each file in which the user sets this client up."""
        found = (path for pattern in self.profile.settings for path in self.home.path.glob(pattern))
        return {path: path.read_bytes() for path in found if path.is_file()}

    def left_running(self):
        return [p for p in self.home.processes() if p.pid != self._keeper]

    def tools_run(self):
        """How many times a `mark` command really ran."""
        marks = self.project / "marks"
        return len(marks.read_text().split()) if marks.exists() else 0

    def close(self):
        self.api.shutdown()
        self.api.server_close()
        self._channel.close()


_CLAUDE = PROFILES["claude-code"]
claude, bash, subagent = _CLAUDE.command, _CLAUDE.shell, _CLAUDE.subagent
