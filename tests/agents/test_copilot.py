"""Copilot CLI's files, hooks and command line: the client's own, and each known trap."""

import itertools
import json
import time

import pytest

from hydrad.agents.copilot import AGENT
from hydrad.errors import CannotGovern
from hydrad.system.times import to_text
from tests.rig.fakes import fake_client
from tests.rig.home import FIXTURES, eventually, put
from tests.rig.replay import charges_in, final, last_record, pick, replay_file
from tests.rig.transcripts import append, lines

CAPTURE = FIXTURES / "agents/copilot"
_ids = itertools.count()


def row(type, agent=None, **data):
    return {
        "type": type,
        "id": f"r{next(_ids)}",
        "timestamp": to_text(time.time()),
        "agentId": agent,
        "data": data,
    }


def record(used, agent=None):
    usage = {"model": "gpt-4.1", "inputTokens": used, "maxPromptTokens": 64_000}
    return row("session.usage_record", agent, usage=usage)


def step(number, output):
    arguments = {"command": "make", "description": f"try {number}"}
    call = {"toolCallId": f"c{number}", "name": "bash", "arguments": arguments}
    result = {"content": f"{output}\n<shellId: {number} completed with exit code 2>"}
    yield record(9000 + number)
    yield row("assistant.message", toolRequests=[call])
    yield row("tool.execution_complete", toolCallId=f"c{number}", result=result)
    yield row("assistant.turn_end")


START = row("session.start", sessionId="s"), row("user.message", content="go")


def last_records(name):
    events = replay_file(CAPTURE / name)
    return list({e["session"]: e for e in events if e["type"] == "observation"}.values())


@pytest.mark.parametrize("line", (CAPTURE / "expected.jsonl").read_text().splitlines())
def test_figures_equal_the_clients_own(line):
    own = json.loads(line)
    ours = [x for x in replay_file(CAPTURE / own["file"]) if x["line"] <= own["lines"]][-1]
    assert pick(ours, "used", "window", "pct") == pick(own, "used", "window", "pct")
    assert pick(ours, "agent", "compacts_at", "activity") == ("copilot", 51_200, "ready")


def test_a_compaction_leaves_an_estimate_and_is_paid_for():
    [compacted] = [e for e in replay_file(CAPTURE / "climb.jsonl") if e["type"] == "compacted"]
    assert pick(compacted, "used", "source") == (12_645, "estimate")
    clients_own_total, summary = 278_500 + 4950, 77_777 + 333
    assert last_records("climb.jsonl")[0]["spend"]["tokens"] == clients_own_total + summary


def test_a_compaction_that_failed_leaves_the_level():
    failed = row("session.compaction_complete", success=False)
    assert pick(final(*START, record(60_000), failed), "used", "source") == (60_000, "real")


def test_subagents_at_any_depth_are_sessions_of_their_own():
    main, *subagents = last_records("subagents.jsonl")
    assert [(x["used"], x["spend"]["tokens"]) for x in (main, *subagents)] == [
        (20_000, 83_000),
        (9200, 27_300),
        (8100, 16_100),
    ]
    assert {pick(x, "parent", "cwd", "window", "activity") for x in subagents} == {
        (main["session"], "/home/user/project", 168_000, "ready")
    }


def test_a_fork_pays_for_nothing_that_it_copied_and_has_no_subagent():
    [fork] = last_records("fork.jsonl")
    assert (fork["used"], fork["spend"]["tokens"]) == (27_000, 27_000)


def test_a_permission_an_interrupt_missing_credit_and_a_question_show():
    events = replay_file(CAPTURE / "interactive.jsonl")
    assert [e["to"] for e in events if e["type"] == "activity" and not e["parent"]] == [
        *("working", "waiting", "working", "ready"),
        *("working", "waiting", "working", "ready"),
        *("working", "failed"),
        *("working", "waiting", "working", "ready"),
        *("working", "ready"),
    ]


def test_a_session_works_while_its_subagent_does():
    answer = record(9000), row("assistant.message"), row("assistant.turn_end")
    assert final(*START, *answer)["activity"] == "ready"
    assert final(*START, row("user.message", "sub"), *answer)["activity"] == "working"


@pytest.mark.parametrize(("outputs", "activity"), [("aaaa", "looping"), ("aaab", "working")])
def test_a_loop_is_seen_past_its_labels_and_shell_ids(outputs, activity):
    steps = (x for number, output in enumerate(outputs) for x in step(number, output))
    assert final(*START, *steps)["activity"] == activity


def test_a_weekly_limit_is_limited_until_its_reset():
    last = last_record(FIXTURES / "cases/copilot-week-limit.jsonl")
    assert pick(last, "activity", "resets_at") == ("limited", "2027-01-07T16:27:19.060Z")


@pytest.mark.parametrize(
    ("error", "activity"),
    [
        ({"errorCode": "user_weekly_rate_limited"}, "limited"),
        ({"message": "You've hit a rate limit. Please try again in 2 hours."}, "limited"),
        ({"message": "You've hit a rate limit. Please try again in 20 seconds."}, "failed"),
    ],
)
def test_a_rate_limit_that_ends_the_turn_is_limited_only_if_it_lasts(error, activity):
    ended = row("session.error", errorType="rate_limit", **error)
    assert final(*START, record(9000), ended)["activity"] == activity


def billed(**fields):
    usage = {"model": "gpt-4.1", "inputTokens": 1000, "cost": 3, **fields}
    return row("session.usage_record", usage=usage)


@pytest.mark.parametrize(
    ("credits", "usd"), [(25e9, 0.25), (0, 0.002), (-1e9, 0.002), ("many", 0.002), (None, 0.002)]
)
def test_ai_credits_are_the_cost_and_the_multiplier_is_not(credits, usd):
    spend = final(*START, billed(copilotUsage={"totalNanoAiu": credits}))["spend"]
    assert pick(spend, "tokens", "usd") == (1000, pytest.approx(usd))


@pytest.mark.parametrize(
    ("fields", "usd"),
    [
        ({"byokKind": "local_user", "modelProvider": "ollama"}, 0),
        ({"byokKind": "local_managed"}, 0),
        ({"byokKind": "local_user", "modelProvider": "other"}, 0.002),  # it may be a gateway
    ],
)
def test_a_local_model_is_free(fields, usd):
    spend = final(*START, billed(isByok=True, **fields))["spend"]
    assert pick(spend, "usd", "unpriced") == (pytest.approx(usd), 0)


def exited(requests, tokens):
    total = {"requests": {"count": requests}, "usage": {"inputTokens": tokens}}
    return row("session.shutdown", modelMetrics={"gpt-4.1": total})


@pytest.mark.parametrize("last_exit", [(5, 50_001), (3, 40_001)], ids=["carried-on", "from-zero"])
def test_an_older_releases_totals_count_once_over_a_resume(tmp_path, last_exit):
    answer, resume = row("assistant.message"), row("session.resume")
    rows = *START, answer, answer, exited(2, 10_000), resume, *[answer] * 3, exited(*last_exit)
    charges = charges_in(AGENT, put(tmp_path / "events.jsonl", lines(*rows, rows[-1])))
    assert sum(spent.usage.tokens for spent in charges) == 50_001
    assert len({spent.key for spent in charges}) == 5


def test_totals_at_exit_add_nothing_to_usage_records():
    assert final(*START, record(9000), exited(1, 9000))["spend"]["tokens"] == 9000


def test_a_repeated_record_is_counted_once():
    assert final(*START, first := record(9000), record(9500), first)["spend"]["tokens"] == 18_500


def test_a_rewind_replaces_the_file_and_the_level_follows(daemon):
    kept = *START, record(9000)
    path = append(daemon.path / ".copilot/session-state/s/events.jsonl", *kept, record(60_000))
    eventually(lambda: (daemon.session("s") or {}).get("mode") == "emergency")
    append(path.with_name("new"), *kept).rename(path)
    eventually(lambda: pick(daemon.session("s"), "used", "mode") == (9000, "normal"))


def test_a_hook_finds_the_file_in_another_home_and_tells_the_threshold(daemon):
    append(daemon.path / "other/session-state/s/events.jsonl", *START, record(9000))
    variables = {
        "COPILOT_HOME": f"{daemon.path}/other",
        "COPILOT_BACKGROUND_COMPACTION_THRESHOLD": "0.5",
    }
    prompted = {"hook_event_name": "UserPromptSubmit", "session_id": "s"}
    daemon.hook(prompted, "--agent", "copilot", env=variables)
    eventually(lambda: (daemon.session("s") or {}).get("compacts_at") == 32_000)


def test_a_project_that_switches_hooks_off_is_refused(home):
    fake_client(home.path / "fake/copilot", "#!/bin/sh\ntouch started")
    put(home.path / "p/.github/copilot/settings.json", {"disableAllHooks": True})
    done = home.run("hydrad", "run", "--max-calls", 3, "--", "fake/copilot", "-C", "p", "-p", "go")
    assert (done.returncode, (home.path / "started").exists()) == (125, False)
    assert "disableAllHooks" in done.stderr


def test_a_hand_off_keeps_the_flags_and_drops_the_session():
    given = "copilot -r old --allow-tool a b -p --task --output-format=json --no-color"
    headless = AGENT.launcher.headless(given.split())
    assert (headless.task, headless.streams) == ("--task", True)
    fresh = "copilot --allow-tool a b --output-format=json --no-color"
    assert headless.afresh("next") == (fresh.split(), "next", {})
    assert "--output-format=json" not in headless.without_tools("s", "note").argv
    with pytest.raises(CannotGovern, match="-p"):
        AGENT.launcher.headless(["copilot", "-i", "go"])
