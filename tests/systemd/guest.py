"""The user of the virtual machine, and what they can do and see there."""

import json
import pwd
import subprocess
import time
from contextlib import suppress
from pathlib import Path

USER = pwd.getpwnam("tester")
HOME = Path(USER.pw_dir)
RUNTIME = Path(f"/run/user/{USER.pw_uid}")
SOCKET = RUNTIME / "hydrad.sock"
SETTINGS = HOME / ".config/hydrad/config.yaml"
STATE = HOME / ".local/state/hydrad"
BARE = {"HOME": str(HOME), "PATH": "/opt/venv/bin:/opt/codex:/usr/bin:/usr/sbin", "LANG": "C.UTF-8"}
LOGGED_IN = BARE | {"XDG_RUNTIME_DIR": str(RUNTIME)}


def spawn(*argv, env=LOGGED_IN, cwd=HOME, **options):
    user = {"user": USER.pw_uid, "group": USER.pw_gid, "extra_groups": []}
    return subprocess.Popen(argv, env=env, cwd=cwd, text=True, **user, **options)


def run(*argv, env=LOGGED_IN, cwd=HOME, status=0):
    """What the user sees."""
    process = spawn(*argv, env=env, cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    output = process.communicate(timeout=300)[0]
    assert process.returncode == status, f"{argv} gave {process.returncode}: {output}"
    return output.strip()


def write(path, text):
    run("sh", "-c", 'mkdir -p "${1%/*}" && printf %s "$2" > "$1"', "sh", path, text)


def systemctl(*arguments):
    return run("systemctl", "--user", *arguments)


def shown(unit, name):
    return systemctl("show", unit, "--value", f"--property={name}")


def eventually(probe):
    deadline = time.monotonic() + 300
    while True:
        with suppress(OSError):
            if value := probe():
                return value
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.5)


def status(*options, env=LOGGED_IN):
    return json.loads(run("hydrad", "status", "--json", *options, env=env))


def logged(kind):
    events = map(json.loads, (STATE / "events.jsonl").read_text().splitlines())
    return [event for event in events if event["type"] == kind]


def daemon_pid():
    eventually(lambda: shown("hydrad", "ActiveState") == "active")
    return int(shown("hydrad", "MainPID"))
