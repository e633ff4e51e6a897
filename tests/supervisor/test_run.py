"""`hydrad run` on ordinary commands, and what it refuses."""

import json
import os
import pty
import signal
import subprocess

import pytest

from tests.rig.fakes import fake_client
from tests.rig.home import eventually, put


def run(home, *args, **options):
    return home.run("hydrad", "run", *args, **options)


def test_the_commands_status_and_streams_pass_through(home):
    done = run(home, "--timeout", "1m", "--report", "r", "sh", "-c", "cat; exit 7", input="in")
    assert (done.returncode, done.stdout) == (7, "in")
    assert done.stderr.endswith("/1m; the command exited with status 7\n")
    assert done.stderr.count("\n") == 1
    report = json.loads((home.path / "r").read_text())
    assert (report["type"], report["status"], report["limits"]["max_steps"]) == (
        "run_ended",
        7,
        None,
    )
    assert home.events("run_ended") == [report]
    assert home.processes() == []


def test_a_state_directory_may_be_too_long_for_a_sockets_address(home):
    folder = home.path / ("x" * 100)
    assert run(home, "true", env={"XDG_STATE_HOME": str(folder)}).returncode == 0
    assert "run_ended" in (folder / "hydrad/events.jsonl").read_text()


def test_the_deadline_ends_the_whole_tree_gently_and_then_by_force(home):
    script = """
        (setsid sh -c 'trap "" TERM; sleep 100' &)
        trap 'echo asked; exit 0' TERM
        sleep 100 & wait
    """
    done = run(home, "--timeout", "1s", "--", "sh", "-c", script)
    assert (done.returncode, done.stdout, home.processes()) == (124, "asked\n", [])


def test_what_a_command_leaves_behind_does_not_outlive_the_run(home):
    done = run(home, "--timeout", "1m", "--", "sh", "-c", "setsid sleep 100 &")
    assert (done.returncode, home.processes()) == (0, [])


def test_a_deadline_holds_and_blocks_nothing_while_the_daemon_hangs(daemon):
    script = f"kill -STOP {daemon.daemon.pid}; sleep 100"
    assert run(daemon, "--timeout", "1s", "--", "sh", "-c", script).returncode == 124


def test_the_users_daemon_owns_the_run_and_logs_it(daemon):
    assert run(daemon, "--timeout", "0.2", "--", "sleep", "100").returncode == 124
    types = [e["type"] for e in daemon.events() if e["type"] != "budget"]  # a warning may be due
    assert types == ["run_started", "limit_exceeded", "run_ended"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGKILL])
def test_a_signal_reaches_the_command(home, number):
    script = "echo up; exec sleep 100"
    argv = "env", "--default-signal", "hydrad", "run", "sh", "-c", script  # we may ignore SIGINT
    process = home.spawn(*argv, stdout=subprocess.PIPE)
    process.stdout.readline()
    process.send_signal(number)
    assert process.wait() == (-number if number == signal.SIGKILL else 128 + number)
    eventually(lambda: not home.processes())


def test_a_terminal_passes_through_and_ctrl_c_arrives_once(home):
    program = put(
        home.path / "count.py",
        "import signal, time\nseen = []\nsignal.signal(2, lambda *_: seen.append(1))\n"
        "print('tty', open('/dev/tty').isatty(), flush=True)\n"
        "while not seen: time.sleep(0.01)\ntime.sleep(0.5)\nexit(10 + len(seen))",
    )
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    process = home.spawn("setsid", "--ctty", "hydrad", "run", "python", program, **streams)
    with open(ours, "rb", buffering=0) as terminal:
        assert terminal.readline() == b"tty True\r\n"
        os.write(ours, b"\x03")
        assert process.wait() == 11


@pytest.fixture
def fake_claude(home):
    """It would leave a mark, and calls no hook."""
    return fake_client(home.path / "bin/claude", "#!/bin/sh\ntouch ran\n")


@pytest.mark.parametrize(
    ("flags", "env", "settings", "why"),
    [
        (["--bare"], {}, {}, "--bare switches Claude Code's hooks off"),
        ([], {"CLAUDE_CODE_SIMPLE": "1"}, {}, "CLAUDE_CODE_SIMPLE switches"),
        ([], {}, {"disableAllHooks": True}, "disableAllHooks switches"),
        (["--settings", '{"disableAllHooks":true}'], {}, {}, "disableAllHooks switches"),
        ([], {}, {"enabledPlugins": {"hydrad@inline": False}}, "enabledPlugins switches"),
        ([], {"CLAUDE_CODE_SKIP_PROMPT_HISTORY": "1"}, {}, "leaves no transcript"),
        (["--bg"], {}, {}, "--bg moves the agent out of this process tree"),
        (["--no-session-persistence"], {}, {}, "leaves no transcript"),
    ],
)
def test_a_limit_that_cannot_be_enforced_is_refused(home, fake_claude, flags, env, settings, why):
    put(home.claude_settings, settings)
    done = run(home, "--stop-at", "critical", "--", fake_claude, *flags, env=env)
    assert (done.returncode, (home.path / "ran").exists()) == (125, False)
    assert why in done.stderr


def test_an_agent_that_never_calls_its_hooks_does_not_pass_for_governed(home, fake_claude):
    done = run(home, "--max-calls", 3, "--", fake_claude)
    assert done.returncode == 125
    assert "never called its hooks" in done.stderr


@pytest.mark.parametrize(
    ("args", "status", "why"),
    [
        (["--max-calls", "3", "true"], 125, "started no agent that hydrad knows"),
        (["--max-calls", "-1", "true"], 125, "--max-calls"),
        (["--timeout", "soon", "true"], 125, "is not a duration"),
        (["--report", "no/folder/r", "true"], 125, "cannot write"),
        (["/etc/passwd"], 126, "not executable"),
        (["no-such-program"], 127, "not found"),
    ],
)
def test_a_command_that_cannot_start_gets_the_status_that_timeout_gives(home, args, status, why):
    done = run(home, *args)
    assert done.returncode == status
    assert why in done.stderr
