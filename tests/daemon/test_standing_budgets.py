"""Standing budgets in a real daemon, held through the installed hook."""

import json
import os
import signal
import sys
import threading

import pytest

from hydrad.errors import HydradError
from tests.rig.activity import step
from tests.rig.home import eventually, put
from tests.rig.hooks import payload
from tests.rig.transcripts import SONNET, append, boundary, call, prompt, tool_use

DAILY = "{name: daily, per: day, max_cost: 10}"
MILLION = {"output_tokens": 1_000_000}  # $15


def set_budgets(home, *entries, more=""):
    put(home.settings, "budgets:\n" + "".join(f"  - {entry}\n" for entry in entries) + more)


def serve(home, *entries):
    set_budgets(home, *entries)
    home.projects.mkdir(parents=True)
    home.serve()
    return home.projects / "p/s.jsonl"


def fire(home, event="UserPromptSubmit", **fields):
    """Return all that the hook prints."""
    return home.hook(payload(home, event, **fields))


def spend(home, usd, session="other", **options):
    home.client.record(session, SONNET, 10, spend={"usd": usd}, **options)


def states(home):
    return [budget["state"] for budget in home.client.status()["budgets"]]


def links(home):
    return [(event["from"], event["to"]) for event in home.events("budget")]


def test_a_day_is_shared_by_all_sessions_and_an_extension_outlasts_a_kill(home):
    serve(home, DAILY)
    spend(home, 8)
    assert "is spent" not in fire(home, "PreToolUse")
    spend(home, 3)
    refusal = fire(home)
    assert "daily is spent: $11.00 of $10.00 today. It renews at 00:00" in refusal
    assert "hydrad extend --budget daily --max-cost 5" in refusal
    assert home.client.budget_extend("daily", max_cost=5)["limits"] == {"max_cost": 15}
    home.kill()
    home.serve()
    assert "is spent" not in fire(home)
    assert links(home) == [("ok", "warning"), ("warning", "spent"), ("spent", "ok")]


def test_a_session_counts_with_its_subagents_and_holds_no_other(home):
    path = serve(home, "{name: runaway, per: session, max_cost: 20}")
    append(path, call(10, usage=MILLION))
    append(home.projects / "p/s/subagents/agent-a.jsonl", call(10, usage=MILLION, isSidechain=True))
    eventually(lambda: states(home) == ["spent"])
    assert "--session s" in fire(home)
    assert fire(home, session_id="t", transcript_path=f"{home.projects}/p/t.jsonl") == ""
    with pytest.raises(HydradError, match="name one with --session"):
        home.client.budget_extend("runaway", max_cost=100)
    assert home.client.budget_extend("runaway", session="s", max_cost=100)["state"] == "ok"


def test_a_project_holds_a_new_session_of_its_own_before_any_row_and_none_elsewhere(home):
    (acme := home.path / "acme/api").mkdir(parents=True)
    serve(home, "{name: acme, per: month, project: ~/acme, max_cost: 1}")
    spend(home, 50, "elsewhere", cwd=str(home.path))
    assert states(home) == ["ok"]
    spend(home, 2, cwd=str(acme))
    assert "acme is spent" in fire(home, cwd=str(acme))
    where = {"session_id": "t", "transcript_path": f"{home.projects}/p/t.jsonl"}
    assert fire(home, cwd=str(home.path), **where) == ""


def test_one_that_only_warns_refuses_nothing(home):
    serve(home, "{name: soft, per: day, max_cost: 1, action: warn}")
    spend(home, 2)
    assert states(home) == ["spent"]
    assert not {"continue", "decision"} & json.loads(fire(home) or "{}").keys()


def test_a_compaction_frees_a_full_session_and_a_prompt_one_that_loops(home):
    path = serve(home, "{name: full, per: session, stop_at: emergency, max_repeats: 3}")
    append(path, call(170_000))
    assert "compact the session" in fire(home)
    append(path, boundary(postTokens=9000), prompt(), *(x for _ in range(3) for x in step("make")))
    assert "3 of 3 repeats" in fire(home, "PostToolBatch")
    assert "is spent" not in fire(home)
    assert "is spent" not in fire(home, "PreToolUse")


def test_the_model_is_told_only_with_advise_and_only_once(home):
    path = serve(home, "{name: quiet, per: session, max_cost: 16}")
    append(path, call(10, usage=MILLION))
    assert "additionalContext" not in fire(home, "PostToolBatch")
    set_budgets(home, "{name: told, per: session, max_cost: 16, advise: true}")
    eventually(lambda: home.client.status()["budgets"][0]["name"] == "told")
    assert ["additionalContext" in fire(home, "PostToolBatch") for _ in "12"] == [True, False]


def test_a_corrected_price_frees_it(home):
    append(serve(home, DAILY), call(10, usage=MILLION))
    assert "is spent" in fire(home)
    cheap = [{"id": SONNET, "price": {"input": 1, "output": 1}}]
    set_budgets(home, DAILY, more=f"models: {json.dumps(cheap)}")
    eventually(lambda: states(home) == ["ok"])


def test_a_refused_file_leaves_the_budgets_in_force_also_over_a_restart(home):
    serve(home, DAILY)
    spend(home, 11)
    set_budgets(home, "{name: daily, per: day, max_cots: 99}")
    eventually(lambda: "settings" in home.health()["problem_codes"])
    home.stop()
    home.serve()
    assert (states(home), "settings" in home.health()["problem_codes"]) == (["spent"], True)
    assert "did you mean `max_cost`? The budget daily is spent" in fire(home)
    put(home.settings, "")
    eventually(lambda: states(home) == [])
    assert fire(home) == ""
    home.stop()
    assert (fire(home), home.processes()) == ("", [])


def test_a_mistake_in_a_first_budget_is_told_once_in_the_client(home):
    set_budgets(home, "{name: daily, per: day, max_cots: 99}")
    told = json.loads(fire(home))
    assert list(told) == ["systemMessage"]
    assert "no budget is being held" in told["systemMessage"]
    assert "did you mean `max_cost`?" in told["systemMessage"]
    assert fire(home) == ""
    shown = home.run("hydrad", "budgets")
    assert (shown.returncode, shown.stdout, "max_cots" in shown.stderr) == (1, "", True)


def test_the_doctor_names_a_project_that_is_not_there(home):
    set_budgets(home, "{name: acme, per: month, project: ~/acmee, max_cost: 1, action: warn}")
    assert f"of acme is no folder: {home.path}/acmee" in home.run("hydrad", "doctor").stdout


def test_a_hook_starts_a_daemon_which_counts_what_was_spent_without_one_and_stays(home):
    set_budgets(home, DAILY)
    earlier = append(home.projects / "p/earlier.jsonl", call(10, usage=MILLION))
    os.utime(earlier, (1, 1))  # so that only the history has it
    assert "daily is spent" in fire(home)
    assert home.run("hydrad", "run", "true").returncode == 0
    os.kill(home.health()["pid"], signal.SIGKILL)
    assert "daily is spent" in fire(home)


def test_if_no_daemon_can_be_had_the_agent_goes_on_and_the_person_is_told(home):
    set_budgets(home, DAILY)
    put(home.state, "a file, where the folder should be")
    answer = json.loads(fire(home))
    assert list(answer) == ["systemMessage"]
    assert "no budget is being held" in answer["systemMessage"]


def test_a_session_without_hooks_that_spends_past_a_limit_is_unheld(home):
    path = serve(home, DAILY)
    append(path, call(10))
    eventually(lambda: home.session("s"))
    append(path, call(11, usage=MILLION))
    eventually(lambda: home.health()["problem_codes"] == ["unheld"])
    home.client.budget_extend("daily", max_cost=100)
    assert home.health()["ok"]


def test_a_session_is_unheld_for_as_long_as_it_has_no_transcript(home):
    path = serve(home, DAILY)
    assert [fire(home, "PostToolBatch") for _ in range(3)] == [""] * 3
    assert home.health()["problems"] == ["session s keeps no transcript, so it is not counted"]
    append(path, call(10))
    eventually(lambda: home.health()["ok"])


def test_near_a_limit_a_step_is_held_for_a_row_that_is_seconds_late(home):
    path = serve(home, "{name: tight, per: day, max_tokens: 30000}")
    append(path, call(20_000))
    late = threading.Timer(7, append, [path, call(20_000, content=tool_use("late"))])
    late.start()
    assert "tight is spent" in fire(home, "PostToolBatch", tool_calls=[{"tool_use_id": "late"}])


def test_an_answer_is_held_for_its_own_row_as_another_hook_may_keep_the_turn_going(home):
    def stop():
        return home.hook(payload(home, "Stop", last_assistant_message="done"), "--via", "settings")

    path = serve(home, "{name: tight, per: day, max_tokens: 30000}")
    append(path, call(20_000))
    assert "is spent" not in stop()
    threading.Timer(2, lambda: append(path, call(20_000))).start()
    assert "tight is spent" in stop()


def test_a_run_under_a_spent_budget_exits_123(home):
    serve(home, DAILY)
    script = f"hydrad record own {SONNET} 10 --spend usd=11; sleep 60"
    done = home.run("hydrad", "run", "--report", "-", "--", "sh", "-c", script)
    report = json.loads(done.stdout.splitlines()[-1])
    assert (done.returncode, report["exceeded"], report["outcome"]) == (123, "budget", "spent")
    assert "the budget daily is spent" in done.stderr


def test_a_runs_own_limit_warns_once_and_again_after_it_is_extended(daemon):
    run = daemon.client.run_start(max_steps=10)["run"]
    for steps in 7, 1, 1:
        daemon.client.run_charge(run, steps=steps)
    daemon.client.run_extend(run, max_steps=10)
    daemon.client.run_charge(run, steps=8)
    assert links(daemon) == [("ok", "warning"), ("warning", "ok"), ("ok", "warning")]
    assert {event["run"] for event in daemon.events("budget")} == {run}


def test_a_stop_ends_one_turn_and_needs_no_budget(daemon):
    append(daemon.projects / "p/s.jsonl", call(10))
    fire(daemon)
    assert daemon.client.session_stop("s")
    assert "stopped on request" in fire(daemon, "PostToolBatch")
    assert fire(daemon) == fire(daemon, "PostToolBatch") == ""
    fire(daemon, "Stop")
    assert not daemon.client.session_stop("s")
    with pytest.raises(HydradError, match="no live session"):
        daemon.client.session_stop("nobody")


def test_a_run_exits_123_even_if_its_command_ends_before_the_supervisor_hears_of_the_budget(home):
    serve(home, DAILY)
    spender = put(
        home.path / "spender.py",
        "from hydrad.client import Client\n"
        f"Client().record('s', {SONNET!r}, 10, spend={{'usd': 11}})",
    )
    # The command's parent is held still until the command has exited.
    release = 'while grep -qv ") Z" /proc/$$/stat; do sleep 0.05; done; kill -CONT $PPID'
    script = f"kill -STOP $PPID; {sys.executable} {spender}; ({release}) &"
    done = home.run("hydrad", "run", "--timeout", "1h", "sh", "-c", script)
    assert (done.returncode, "daily is spent" in done.stderr) == (123, True), done.stderr
