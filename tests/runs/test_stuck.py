"""`max_stall` and `max_repeats`: the policy, and what a daemon feeds it."""

import signal
import time

import pytest

from hydrad.runs import stuck
from hydrad.system.times import Now
from tests.rig.activity import becomes, step
from tests.rig.clients import program
from tests.rig.home import eventually
from tests.rig.runs import new_run
from tests.rig.terminal import Terminal
from tests.rig.transcripts import append, prompt


def test_a_childs_movement_counts_for_its_parent():
    parent = new_run(max_stall=10)
    new_run(parent).moved(8)
    stuck.check_stall(parent, Now(0, 17))
    assert parent.state.reason is None
    stuck.check_stall(parent, Now(0, 18))
    assert (parent.state.reason, parent.stalled_for(Now(0, 99))) == ("stall", 10)


def test_a_childs_loop_counts_for_its_parent():
    parent = new_run(max_repeats=3)
    stuck.note_repeats(child := new_run(parent, max_repeats=9), 3)
    assert (parent.state.reason, parent.summary.activity) == ("repeats", "looping")
    assert child.state.reason is None


@pytest.mark.parametrize(
    ("activity", "resets_at", "at", "is_excused"),
    [
        ("limited", "1970-01-01T01:00:00Z", 0, True),
        ("limited", "1970-01-01T01:00:00Z", 3600 + 71, True),
        ("limited", "1970-01-01T01:00:00Z", 3600 + 600, False),
        ("limited", None, 0, False),
        ("working", "1970-01-01T01:00:00Z", 0, False),
    ],
)
def test_a_wait_for_a_stated_reset_is_no_stall(activity, resets_at, at, is_excused):
    session = {"activity": activity, "resets_at": resets_at}
    assert stuck.waits_for_reset(session, Now(at, 0)) == is_excused


def test_a_loop_from_before_the_run_is_not_the_runs(daemon):
    loop = [row for _ in range(5) for row in step("make", at=time.time() - 5)]
    path = append(daemon.projects / "p/s.jsonl", *loop)
    becomes(daemon, "s", "looping")
    run = daemon.client.run_start(max_repeats=3)["run"]
    payload = {"session_id": "s", "transcript_path": str(path)}
    daemon.hook(payload | {"hook_event_name": "UserPromptSubmit"}, env={"HYDRAD_RUN": run})
    assert daemon.client.run_charge(run)["exceeded"] is None
    append(path, prompt(), *(row for _ in range(3) for row in step("make")))
    record = daemon.client.run_charge(run)
    assert (record["exceeded"], record["counters"]["repeats"]) == ("repeats", 3)


def test_an_outage_of_the_daemon_is_no_stall(daemon):
    run = daemon.client.run_start(max_stall=3600)["run"]
    daemon.daemon.send_signal(signal.SIGSTOP)
    time.sleep(3.1)
    daemon.daemon.send_signal(signal.SIGCONT)

    def is_excused():
        counters = daemon.client.run_charge(run)["counters"]
        return counters["elapsed"] - counters["stall"] > 3

    eventually(is_excused)
    eventually(lambda: daemon.client.run_charge(run)["counters"]["stall"] > 1)
    before = daemon.client.run_charge(run)["counters"]
    daemon.kill()
    daemon.serve()
    after = daemon.client.run_charge(run)["counters"]
    assert after["elapsed"] - after["stall"] > before["elapsed"] - 0.5


def test_ctrl_z_is_no_stall(daemon):
    with Terminal(daemon, "env", "PS1=ready>", program("bash"), "--norc", "-i") as terminal:
        terminal.shows("ready>")
        terminal.press("hydrad run --max-stall 1h -- cat", "Enter")
        eventually(lambda: daemon.processes("cat"))
        terminal.press("C-z")
        terminal.shows("Stopped")

        def is_excused():
            counters = daemon.client.status()["runs"][0]["counters"]
            return counters["elapsed"] - counters["stall"] > 1.5

        eventually(is_excused)
