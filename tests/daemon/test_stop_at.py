"""`stop_at` ends a run by its main session's context, or says why it cannot."""

import pytest

from tests.rig.hooks import answer, send_step_end
from tests.rig.transcripts import append, call


@pytest.mark.parametrize(("used", "free_steps"), [(150_000, 0), (20_000, 1)])
def test_stop_at_on_an_assumed_window_ends_the_run_as_ungovernable(daemon, used, free_steps):
    run = daemon.client.run_start(stop_at="warning")["run"]
    append(daemon.projects / "p/s.jsonl", call(used, "made-up"))
    assert [answer(daemon, run, "PostToolBatch") for _ in range(free_steps)] == [{}] * free_steps
    assert "window is not known" in answer(daemon, run, "PostToolBatch")["stopReason"]
    assert daemon.client.run_charge(run)["stopped"] == "assumed"


def test_stop_at_holds_once_a_hook_has_told_the_window(daemon):
    run = daemon.client.run_start(stop_at="warning")["run"]
    append(daemon.projects / "p/s.jsonl", call(150_000, "made-up"))
    told = {"context_window": {"context_window_size": 200_000}}
    assert answer(daemon, run, "PostToolBatch", **told)["continue"] is False
    assert daemon.client.run_charge(run)["stopped"] == "stop_at"


def test_stop_at_follows_the_main_session_through_clear_and_no_other(daemon):
    run = daemon.client.run_start(stop_at="emergency")["run"]
    other = {"session_id": "t", "transcript_path": f"{daemon.projects}/p/t.jsonl"}
    append(daemon.projects / "p/s.jsonl", call(20_000))
    answer(daemon, run, "SessionStart", source="startup")
    answer(daemon, run, "SessionStart", source="compact", **other)  # a nested claude
    append(daemon.projects / "p/t.jsonl", call(170_000))
    assert answer(daemon, run, "PostToolBatch", **other) == {}
    answer(daemon, run, "SessionEnd", reason="clear")
    append(daemon.projects / "p/t.jsonl", call(170_001))
    assert answer(daemon, run, "PostToolBatch", **other)["continue"] is False


def test_stop_at_with_no_transcript_does_not_pass_for_governed(daemon):
    run, stopped = daemon.client.run_start(stop_at="emergency")["run"], []
    for _ in range(2):
        send_step_end(daemon, run, patience=1).lines.readline()
        stopped.append(daemon.client.run_charge(run)["stopped"])
    assert stopped == [None, "unmeasured"]
