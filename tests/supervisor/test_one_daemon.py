"""A run finds the daemon of its state directory, or starts it, and outlasts its faults."""

import errno
import os
import resource
import shutil
import signal
import subprocess

import psutil
import pytest

from hydrad.system import clock
from tests.rig.home import eventually, put, unbroken_chains
from tests.rig.in_process import InProcess

ENDLESS = "step; begin_tool; pause; end_step; while step; do :; done"
THREE_CALLS = "step; begin_tool; pause; end_step; step"


def the_daemon(home):
    return psutil.Process(home.health()["pid"])


def delete_state(home):
    home.state.rename(gone := home.path / "gone")  # at once, or the daemon could refill it
    shutil.rmtree(gone, ignore_errors=True)


def delete_state_and_kill(home):
    (daemon := the_daemon(home)).suspend()
    delete_state(home)
    daemon.kill()


def delete_socket(home):
    home.socket.unlink()


FAULTS = {
    "stopped": lambda home: the_daemon(home).terminate(),
    "killed": lambda home: the_daemon(home).kill(),
    "frozen": lambda home: the_daemon(home).suspend(),
    "state deleted": delete_state,
    "state deleted, and killed": delete_state_and_kill,
    "socket deleted": delete_socket,
    "replaced by `hydrad serve`": lambda home: home.serve(),
}


@pytest.mark.parametrize(
    ("script", "status"), [(ENDLESS, 123), (THREE_CALLS, 0)], ids=["endless", "healthy"]
)
@pytest.mark.parametrize("fault", FAULTS)
def test_a_limit_stays_exact_and_the_true_end_is_logged(home, agent, fault, script, status):
    agent.start_and_pause(script, "--max-calls", 3)
    FAULTS[fault](home)
    assert agent.finish() == (status, 3)
    [ended] = home.events("run_ended")
    assert (ended["status"], ended["counters"]["capability_calls"]) == (status, 3)
    assert len(home.events("limit_exceeded")) == bool(status)
    eventually(lambda: not home.processes())


def test_a_run_whose_store_is_lost_after_its_last_hook_still_counts_as_governed(home, agent):
    agent.start_and_pause("step; pause", "--max-calls", 3)
    delete_state_and_kill(home)
    assert agent.finish() == (0, 1)


def impatient(**seconds):
    """`hydrad`, with less patience for a silent daemon."""
    shorten = f"from hydrad.supervisor import link; vars(link).update({seconds})"
    return "python", "-c", f"{shorten}; from hydrad.cli import main; main()"


def test_a_daemon_that_stays_silent_is_killed_and_replaced(daemon, agent):
    agent.start_and_pause(ENDLESS, "--max-calls", 3, hydrad=impatient(KILL_AFTER=0))
    daemon.daemon.send_signal(signal.SIGSTOP)
    assert (agent.finish(), daemon.daemon.wait()) == ((123, 3), -signal.SIGKILL)


def test_with_no_daemon_to_be_had_no_tool_runs_and_the_run_says_why(daemon, agent):
    agent.start_and_pause(ENDLESS, "--max-calls", 9, hydrad=impatient(GIVE_UP_AFTER=2))
    daemon.daemon.send_signal(signal.SIGSTOP)
    delete_state(daemon)
    put(daemon.state, "a file, where the folder should be")
    daemon.kill()
    assert (agent.finish(), daemon.processes()) == ((125, 2), [])
    assert "no daemon answered" in agent.said
    assert agent.report["counters"]["capability_calls"] == 2


async def test_a_charge_is_not_on_disk_while_the_sync_fails(home, monkeypatch):
    def fail(*_):
        raise OSError(errno.EIO, "Input/output error")

    await (daemon := InProcess(home)).start()
    engine, saver = daemon.engine, daemon.daemon.saver
    engine.runs.start({"limits": {"max_steps": 1}}, 0, clock.now())
    with monkeypatch.context() as broken:
        broken.setattr(os, "fdatasync", fail)
        broken.setattr(engine.store.database, "checkpoint", fail)
        assert not await saver.on_disk(0)
    assert await saver.on_disk(60)
    daemon.kill()


def test_a_write_that_fails_for_a_while_ends_no_run(daemon, agent):
    agent.start_and_pause("step; pause; step; step", "--max-calls", 3)
    before = resource.prlimit(daemon.daemon.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(daemon.daemon.pid, resource.RLIMIT_FSIZE, (1, before[1]))
    agent.resume()
    eventually(lambda: "store_unwritable" in daemon.health()["problem_codes"])
    assert (daemon.path / "marks").read_text() == "x\n"  # no answer before its charge is on disk
    resource.prlimit(daemon.daemon.pid, resource.RLIMIT_FSIZE, before)
    assert agent.finish() == (0, 3)


def test_a_run_that_ends_while_its_daemon_is_away_logs_no_false_deadline(daemon):
    script = f"kill -KILL {daemon.daemon.pid}"
    assert daemon.run("hydrad", "run", "--timeout", "1m", "sh", "-c", script).returncode == 0
    daemon.serve()
    assert daemon.client.status()["runs"] == []
    assert [event["type"] for event in daemon.events()] == ["run_started", "run_ended"]


def test_a_crash_before_a_runs_first_charge_does_not_restart_its_clock(daemon):
    run = daemon.client.run_start(timeout=3600)["run"]

    def elapsed():
        return daemon.client.run_charge(run)["counters"]["elapsed"]

    eventually(lambda: elapsed() > 1)
    daemon.kill()
    daemon.serve()
    assert elapsed() > 1


def test_settings_that_went_bad_end_no_run_that_is_under_way(home, agent):
    agent.start_and_pause(THREE_CALLS, "--max-calls", 3)
    put(home.settings, "idle_timeout: soon")
    the_daemon(home).kill()
    assert agent.finish() == (0, 3)
    refused = home.run("hydrad", "run", "true")
    assert (refused.returncode, "idle_timeout" in refused.stderr) == (125, True)


@pytest.mark.parametrize("folder", ["a-file", "/proc/none"])
def test_a_run_works_where_the_state_directory_cannot_be_written(home, agent, folder):
    put(home.path / "a-file", "")
    (scratch := home.path / "tmp").mkdir()
    env = {"XDG_STATE_HOME": str(home.path / folder), "TMPDIR": str(scratch)}
    agent.start(ENDLESS, "--max-calls", 3, env=env)
    assert agent.finish() == (123, 3)
    assert "it is in no log (cannot use" in agent.said
    assert (home.processes(), list(scratch.iterdir())) == ([], [])


def test_many_runs_that_start_at_once_share_one_log(home):
    quiet = {"stderr": subprocess.DEVNULL}
    runs = [home.spawn("hydrad", "run", "sh", "-c", f"exit {n}", **quiet) for n in range(10)]
    assert [run.wait() for run in runs] == list(range(10))
    eventually(lambda: not home.processes())
    unbroken_chains(home.events())
    assert sorted(event["status"] for event in home.events("run_ended")) == list(range(10))
    assert len(home.events("run_started")) == 10


def test_a_daemon_outlives_the_run_that_started_it_while_another_needs_it(home, agent):
    first = home.spawn("hydrad", "run", "sh", "-c", "echo; exec cat", stdin=-1, stdout=-1)
    first.stdout.readline()
    daemon = the_daemon(home)
    agent.start_and_pause(THREE_CALLS, "--max-calls", 3)
    first.communicate()  # so the daemon holds none of its streams
    assert (first.returncode, the_daemon(home)) == (0, daemon)
    assert (agent.finish(), home.processes()) == ((0, 3), [])


def test_a_second_hydrad_serve_is_refused(daemon):
    done = daemon.run("hydrad", "serve")
    assert (done.returncode, "already running" in done.stderr) == (1, True)


@pytest.mark.parametrize("who_has_it", ["daemon", "caller"])
def test_the_daemon_is_found_with_or_without_xdg_runtime_dir(home, agent, who_has_it):
    login = {"XDG_RUNTIME_DIR": str(home.path / "runtime")}
    home.serve(env=login if who_has_it == "daemon" else {})
    env = login if who_has_it == "caller" else {}
    assert home.run("hydrad", "status", env=env).returncode == 0
    agent.start_and_pause(ENDLESS, "--max-calls", 3, env=env)
    assert [run["counters"]["capability_calls"] for run in home.client.status()["runs"]] == [2]
    assert agent.finish() == (123, 3)


def test_uninstall_with_no_xdg_runtime_dir_reaches_the_daemons_manager(home):
    systemctl = '#!/bin/sh\n[ "$XDG_RUNTIME_DIR" = ~/runtime ] && echo "$*" >> ~/calls\n'
    put(home.path / "fake/systemctl", systemctl).chmod(0o755)
    home.env["PATH"] = f"{home.path}/fake:{home.env['PATH']}"
    login = {"XDG_RUNTIME_DIR": str(home.path / "runtime")}
    home.run("hydrad", "install", env=login, check=True)
    home.serve(env=login)
    (home.path / "calls").unlink()
    home.run("hydrad", "uninstall", check=True)
    assert "--user stop " in (home.path / "calls").read_text()


def test_a_removed_socket_is_made_again(daemon):
    daemon.socket.unlink()
    eventually(daemon.socket.exists)
    assert daemon.run("hydrad", "run", "true").returncode == 0
    assert daemon.health()["pid"] == daemon.daemon.pid
    assert daemon.stop(signal.SIGTERM) == 0
    assert not daemon.socket.exists()


def test_a_tool_input_of_any_depth_is_charged_like_any_other(daemon):
    env = {"HYDRAD_RUN": (run := daemon.client.run_start(max_capability_calls=9)["run"])}
    call = f'"tool_use_id":"t","tool_input":{"[" * 1100}{"]" * 1100}'
    for event, fields in ("PreToolUse", call), ("PostToolBatch", f'"tool_calls":[{{{call}}}]'):
        told = f'{{"session_id":"s","hook_event_name":"{event}",{fields}}}'
        assert daemon.run("hydrad-hook", input=told, env=env).stdout == ""
    record = daemon.client.run_charge(run)
    assert (record["counters"]["capability_calls"], record["stopped"]) == (1, None)


@pytest.mark.parametrize(("window", "stopped"), [(100_000, "stop_at"), (None, "assumed")])
def test_stop_at_follows_a_session_that_reports_its_own_context(daemon, window, stopped):
    run = daemon.client.run_start(stop_at="critical")["run"]
    daemon.client.record("loop", "made-up", 1000, window=window, run=run)
    assert daemon.client.run_charge(run)["stopped"] is None
    daemon.client.record("loop", "made-up", 190_000, window=window, run=run)
    assert daemon.client.run_charge(run)["stopped"] == stopped
