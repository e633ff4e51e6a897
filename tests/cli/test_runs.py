"""The morning report, and steering a live run."""

import json
import re
import subprocess
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from hydrad.client import RequestError
from hydrad.protocol import encode
from hydrad.store import runlog
from hydrad.system.times import Now
from tests.rig.commands import Running
from tests.rig.home import eventually, put
from tests.rig.runs import new_run


def runs(home, *arguments):
    done = home.run("hydrad", "runs", "--json", *arguments)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def sleeping(home, name, *flags):
    argv = "hydrad", "run", "--name", name, *flags, "sleep", 600
    before = len(runs(home))
    process = home.spawn(*argv, stderr=subprocess.PIPE, text=True)
    eventually(lambda: len(runs(home)) > before)
    return process


def ended(number, time="2027-01-02T00:00:00.000Z", kind="run_ended"):
    record = new_run(id=f"run-{number}").record(Now(0, 1))
    return encode({"type": kind, "time": time, **record})


def test_runs_are_read_back_with_no_daemon_and_children_under_their_parent(home):
    assert home.run("hydrad", "runs").stdout == "No runs.\n"
    inner = "hydrad run --name lint true; hydrad run --name tests sh -c 'exit 3' secret; true"
    home.run("hydrad", "run", "--name", "night", "/bin/sh", "-c", inner)
    home.log.unlink()
    rows = [line.split() for line in home.run("hydrad", "runs", "--since", "1h").stdout.split("\n")]
    assert [row[:3] for row in rows[2:4]] == [["└", "lint", "done"], ["└", "tests", "failed"]]
    assert (rows[1][:2], rows[1][-1], rows[4]) == (["night", "done"], "~", ["3", "runs"])
    [run] = runs(home, "tests")
    assert (run["program"], run["cwd"], run["status"]) == ("sh", str(home.path), 3)
    assert "failed: the command exited with status 3" in home.run("hydrad", "runs", "tests").stdout
    assert runs(home, "--since", "0s") == []
    assert b"secret" not in (home.state / "runs.jsonl").read_bytes()


def test_a_run_is_extended_past_its_first_deadline_and_then_stopped(home):
    process = sleeping(home, "port", "--timeout", 6)
    home.client.run_extend("port", timeout=600)
    assert "/1h10m" in home.run("hydrad", "extend", "port", "--timeout", "1h").stderr
    assert "has no --max-calls" in home.run("hydrad", "extend", "port", "--max-calls", "1k").stderr
    with pytest.raises(RequestError, match=r"run\.stop"):
        home.client.run_end("port")
    eventually(lambda: runs(home, "port")[0]["counters"]["elapsed"] > 6.5)
    assert home.run("hydrad", "stop", "port").returncode == 0
    assert (runs(home, "port")[0]["outcome"], process.wait(30)) == ("stopped", 121)
    assert "stopped on request" in process.communicate()[1]


def test_an_unknown_or_ambiguous_name_is_an_error_that_stops_nothing(daemon):
    ids = [daemon.client.run_start(name="twin", max_steps=1)["run"] for _ in range(2)]
    for command in "stop", "runs":
        unknown, ambiguous = (daemon.run("hydrad", command, name) for name in ("nope", "twin"))
        assert (unknown.returncode, "nope" in unknown.stderr) == (1, True)
        assert (ambiguous.returncode, all(id in ambiguous.stderr for id in ids)) == (1, True)
    assert [run["stopped"] for run in runs(daemon)] == [None, None]


def test_an_extension_outlasts_the_daemon_and_a_spent_run_stays_spent(daemon):
    client = daemon.client
    client.run_start(name="loop", max_capability_calls=1)
    client.run_extend("loop", max_capability_calls=1)
    daemon.kill()
    assert runs(daemon)[0]["limits"]["max_capability_calls"] == 2
    daemon.serve()
    assert client.run_charge("loop", capability_calls=3)["counters"]["capability_calls"] == 2
    with pytest.raises(RequestError, match="stays so"):
        client.run_extend("loop", max_capability_calls=9)
    assert client.run_end("loop")["outcome"] == "spent"


@pytest.mark.parametrize("option", ["--run", "--cwd"])
def test_a_watch_follows_a_run_that_starts_later_by_its_name_or_folder(daemon, option):
    folder = str(daemon.path / "shop")
    watch = Running(daemon, "hydrad", "watch", option, "port" if option == "--run" else folder)
    watch.says("watching")
    daemon.client.run_start(name="other")
    daemon.client.request("run.start", name="port", stop_at="70%", cwd=folder)
    daemon.client.record("s", "mine", 75, window=100, run="port", cwd=folder)
    daemon.client.run_end("port")
    lines = watch.lines(4)
    assert "  run stopped: the context reached 75%, and the run stops at 70%" in lines[2]
    assert "  run ended: context, " in lines[3]
    assert [runs(daemon, "port")[0][key] for key in ("sessions", "peak_pct")] == [["s"], 75]


def test_a_name_stays_text(daemon):
    daemon.client.run_start(name="\x1b[2J{0}")
    assert "\x1b" not in (shown := daemon.run("hydrad", "runs").stdout)
    assert "{0}" in shown


def test_the_report_can_go_to_stdout(home):
    done = home.run("hydrad", "run", "--report", "-", "true")
    assert (json.loads(done.stdout)["outcome"], (home.path / "-").exists()) == ("done", False)


def test_a_misspelt_command_or_session_is_said_to_be(daemon):
    assert "status" in daemon.run("hydrad", "stauts").stderr.splitlines()[-1]
    done = daemon.run("hydrad", "status", "--session", "nope")
    assert (done.returncode, "nope is not known" in done.stderr) == (1, True)


def test_the_runs_in_an_earlier_releases_log_enter_the_history(home):
    counters = {"steps": 2, "elapsed": 61.0}
    record = {"run": "watch-1", "limits": {}, "counters": counters, "exceeded": None}
    record |= {"stop_at": None, "stopped": None, "hooked": True, "running_tools": 0, "status": 0}
    event = {"type": "run_ended", "time": "2026-12-01T00:00:00.000Z", **record}
    put(home.log, encode({**event, "seq": 1, "epoch": "0123456789ab"}))
    home.serve()
    assert home.run("hydrad", "runs").stdout.splitlines()[1].split() == [
        "watch-1",
        "ended",
        "1m01s",
    ]


def test_the_history_keeps_the_latest_runs_through_a_torn_line_and_rotations(home, monkeypatch):
    monkeypatch.setattr(runlog, "KEPT", 5)
    put(home.state / "runs.jsonl", ended(0)[:30])
    for number in range(1, 14):
        store = runlog.RunLog(home.state)
        store.add([ended(number), b'{"type":"mode"}\n'])
        store.write()
        held = [event["run"] for event in runlog.last_events(home.state)]
        assert held[:5] == [f"run-{n}" for n in range(number, max(number - 5, 0), -1)]
        assert len(held) <= 10


def test_a_clock_that_was_set_back_hides_no_run(home):
    new, old = "2999-01-01T00:00:00.000Z", "2001-01-01T00:00:00.000Z"
    put(home.state / "runs.jsonl", ended(1, new) + ended(2, old) + ended(3, new))
    assert sorted(run["run"] for run in runs(home, "--since", "1h")) == ["run-1", "run-3"]


def test_lines_that_are_not_ours_are_passed_over(home):
    partial = {"type": "run_ended", "time": "3", "run": "x", "name": "", "counters": {"elapsed": 1}}
    put(home.state / "runs.jsonl", ended(1) + b"[]\n\xff\n\n7\n" + encode(partial))
    assert home.run("hydrad", "runs").stdout.splitlines()[-1] == "1 run"


def test_a_run_with_no_end_and_no_daemon_is_not_said_to_be_live(home):
    put(home.state / "runs.jsonl", ended(1, "2001-01-01T00:00:00.000Z", "run_started"))
    shown = home.run("hydrad", "runs", "--since", "1h").stdout
    assert shown.splitlines()[1].split()[:2] == ["run-1", "unknown"]
    assert "no daemon answers" in home.run("hydrad", "runs", "run-1").stdout


def test_steering_a_run_that_has_taken_its_daemon_along_points_to_the_report(home):
    for command in ["stop", "port"], ["extend", "port", "--max-cost", 1]:
        done = home.run("hydrad", *command)
        assert (done.returncode, "no live run called port" in done.stderr) == (1, True)


def test_stopping_a_parent_with_no_limits_stops_its_child(home):
    process = sleeping(home, "night", "hydrad", "run", "--name", "port")
    eventually(lambda: len(runs(home)) == 2)
    assert home.run("hydrad", "stop", "night").returncode == 0
    assert process.wait(30) == 121
    assert [run["outcome"] for run in runs(home)] == ["stopped", "stopped"]


def test_a_run_that_is_already_done_says_when_in_the_users_zone(home):
    put(home.settings, "timezone: Asia/Kathmandu\n")
    task = "hydrad", "run", "--name", "task", "--resume", "true"
    home.run(*task, check=True)
    [run] = runs(home)
    ended = datetime.fromisoformat(run["time"]).astimezone(ZoneInfo("Asia/Kathmandu"))
    assert f"task was done at {ended:%b %d %H:%M}; " in home.run(*task).stderr


def test_the_last_line_names_the_stall_limit(home):
    done = home.run("hydrad", "run", "--max-stall", "15m", "true")
    assert re.search(r"stall [\d.]+s/15m", done.stderr), done.stderr
