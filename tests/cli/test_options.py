"""What people type after `--session`, and options at their extremes."""

import json

import pytest

from tests.rig.commands import Running
from tests.rig.home import eventually
from tests.rig.transcripts import SONNET, append, call

MAIN, AGENT = "0b6fa83a-7c1e-4b52-9d0a-3f6e8a1b2c4d", "a4d76991c82c7b5a6"


def test_the_short_id_works_in_every_command(daemon):
    daemon.client.record(MAIN, SONNET, 20_000)
    short = "--session", "0b6fa83a"
    watch = Running(daemon, "hydrad", "watch", "--json", *short)
    watch.says("watching 1 session")
    Running(daemon, "hydrad", "feed", *short).says(f"feeding {MAIN}")
    daemon.client.record(MAIN, SONNET, 170_000)
    assert json.loads(watch.lines(1)[0])["session"] == MAIN
    assert daemon.run("hydrad", "wait", *short, "--mode", "critical").stdout.startswith(MAIN)
    assert daemon.run("hydrad", "status", *short).stdout.splitlines()[1].startswith(f"{MAIN} ")


@pytest.mark.parametrize("short", ["a4d76991", "0b6fa83a/a4d76991"])
def test_a_subagent_has_a_short_id_too(daemon, short):
    append(daemon.projects / f"p/{MAIN}.jsonl", call(9000))
    path = daemon.projects / f"p/{MAIN}/subagents/agent-{AGENT}.jsonl"
    append(path, call(9000, isSidechain=True))
    eventually(lambda: daemon.session(f"{MAIN}/{AGENT}"))
    _, row = daemon.run("hydrad", "status", "--session", short).stdout.splitlines()
    assert row.split()[0] == f"{MAIN}/{AGENT}"


def test_an_ambiguous_short_id_is_refused(daemon):
    for name in MAIN, MAIN.replace("7c1e", "0000"):
        daemon.client.record(name, SONNET, 20_000)
    done = daemon.run("hydrad", "wait", "--session", "0b6fa83a", "--mode", "normal")
    assert (done.returncode, MAIN in done.stderr) == (1, True)


@pytest.mark.parametrize("command", ["jump", "status --session", "stop --session"])
def test_an_unknown_short_id_gets_one_line_of_error(daemon, command):
    done = daemon.run("hydrad", *command.split(), "0b6fa83a")
    [line] = done.stderr.splitlines()
    assert (done.returncode, "0b6fa83a" in line, "`hydrad status`" in line) == (1, True, True)


def test_waiting_for_an_unknown_short_id_gets_a_warning(daemon):
    done = daemon.run("hydrad", "wait", "--session=0b6fa83a", "--mode=normal", "--timeout=1")
    assert (done.returncode, "short for no live session" in done.stderr) == (124, True)


@pytest.mark.parametrize("name", [MAIN, "0b6fa83a"])
def test_a_full_id_can_be_awaited_before_it_is_live_and_for_any_time(daemon, name):
    wait = Running(daemon, "hydrad", "wait", f"--session={name}", "--mode=normal", "--timeout=1e12")
    eventually(lambda: daemon.health()["subscribers"])
    daemon.client.record(name, SONNET, 20_000)
    assert wait.lines(1) == [f"{name} is normal at 10%"]


def test_a_command_can_have_a_month(daemon):
    watch = Running(daemon, "hydrad", "watch", "--exec", "echo ran", "--exec-timeout", "30d")
    watch.says("watching")
    daemon.flip(2)
    assert watch.lines(2) == ["ran", "ran"]


@pytest.mark.parametrize(
    "line",
    [
        "status --session ?",
        "status --nats ?",
        "forward --nats ?",
        "watch --run ?",
        "watch --cwd ?",
        "wait --mode normal --session ?",
        "feed --session ?",
        "record ? m 1",
        "record s ? 1",
    ],
)
def test_text_that_is_not_utf8_is_a_clear_error(daemon, line):
    done = daemon.run("hydrad", *line.replace("?", "\udcff").split())
    assert done.returncode == 1
    assert done.stderr.startswith("hydrad: "), done.stderr
