"""`hydrad budgets`, `extend --budget` and `stop --session`, and budgets in the other commands."""

import json
import re
import time

import click
import pytest

from hydrad.budget.standing import StandingBudget, record_of
from hydrad.cli.render import budgets as render
from hydrad.cli.render.events import event_line
from tests.rig.activity import usage_limit
from tests.rig.home import eventually, put
from tests.rig.hooks import payload
from tests.rig.terminal import Terminal
from tests.rig.transcripts import append, call, prompt, tool_use

MAIN = "0b6fa83a-7c1e-4b52-9d0a-3f6e8a1b2c4d"
SETTINGS = """budgets:
  - {name: daily, per: day, max_cost: 10}
  - {name: runaway, per: session, max_cost: 5, max_tokens: 2M}
"""


def spend(home, dollars, session=MAIN):
    """Write a response that costs so much, at $3 for a million tokens in and $15 out."""
    usage = {"input_tokens": 5, "output_tokens": round(dollars / 15e-6) - 1}
    return append(home.projects / f"p/{session}.jsonl", call(3, usage=usage))


def listed(home):
    lines = home.run("hydrad", "budgets", "--json").stdout.splitlines()
    return {record["name"]: record for record in map(json.loads, lines)}


def test_with_none_set_it_says_how_to_set_one_and_starts_no_daemon(home):
    shown = home.run("hydrad", "budgets").stdout
    assert not home.socket.exists()
    assert listed(home) == {}
    put(home.settings, "budgets: [{name: daily, max_cost: 5}]")
    assert "`per` is missing" in home.run("hydrad", "budgets").stderr
    put(home.settings, re.search(r"  budgets:\n(    - .*\n)+", shown)[0])
    table = home.run("hydrad", "budgets").stdout
    assert re.search(r"daily +today +░+ +0% +\$0.00 of \$50.00 +ok +in ", table)
    assert re.search(r"runaway +each session +░+ +0% +\$0.00 of \$10.00", table)


def test_with_no_daemon_and_a_refused_file_the_printed_command_frees_a_budget(home):
    put(home.settings, SETTINGS)
    home.serve()
    home.stop()
    put(home.settings, SETTINGS.replace("max_cost: 10", "max_cots: 10"))
    spend(home, 6)
    done = home.run("hydrad", "budgets")
    assert re.search(r"runaway +0b6fa83a project +█+ 120% +\$6.00 of \$5.00 +spent", done.stdout)
    assert "max_cots" in done.stderr
    for process in home.processes():
        process.terminate()
        process.wait(15)
    command = done.stdout.partition("run: ")[2].strip()
    assert "$6.00 of $7.00" in home.run("sh", "-c", command).stderr
    assert listed(home)["runaway"]["state"] == "warning"


def test_extend_takes_a_short_id_and_says_if_that_was_too_little(daemon):
    put(daemon.settings, SETTINGS)
    spend(daemon, 9)
    assert [x["state"] for x in listed(daemon).values()] == ["warning", "spent"]
    command = "hydrad", "extend", "--budget", "runaway", "--max-cost", 1
    assert "still spent" in daemon.run(*command, "--session", "0b6fa83a").stderr
    assert "--session" in daemon.run(*command).stderr
    assert re.search(r"daily +today .* 90% .* warning", daemon.run("hydrad", "status").stdout)


@pytest.mark.parametrize(
    "typed",
    ["extend --max-cost 1", "extend r --budget b --max-cost 1", "stop", "stop r --session s"],
)
def test_exactly_one_target_is_named(home, typed):
    done = home.run("hydrad", *typed.split())
    assert (done.returncode, "name either" in done.stderr) == (2, True)


def test_stop_ends_the_turn_of_a_session_by_its_short_id(daemon):
    path = append(daemon.projects / f"p/{MAIN}.jsonl", prompt(), call(900, content=tool_use("t")))
    step = payload(daemon, "PostToolBatch", session_id=MAIN, transcript_path=str(path))
    assert daemon.hook(step) == ""
    assert "stops at its next hook" in daemon.run("hydrad", "stop", "--session", "0b6fa83a").stderr
    assert "stopped on request" in daemon.hook(step)


def test_the_table_fits_80_columns_and_a_name_stays_text():
    limits = {"max_cost": 12_000, "max_tokens": 900_000_000, "max_repeats": 8}
    counters = {"cost": 11_000, "tokens": 1_000_000, "repeats": 2}
    budget = StandingBudget("\x1b[2J" + "long name " * 9, "session", limits, stop_at="emergency")
    lines = render.table([record_of(budget, counters, {}, MAIN)], 80)
    assert "\x1b[2J" not in "".join(lines)
    plain = list(map(click.unstyle, lines))
    assert max(map(len, plain)) <= 80
    assert re.search(r"0b6fa83a .* 91% +\$11,000.00 of \$12,000.00 +warning", plain[1])
    assert len(plain) == 5


@pytest.fixture
def budgeted(home):
    put(home.settings, SETTINGS)
    home.serve()
    return home


def test_watch_shows_standing_budgets_and_those_of_runs(budgeted):
    spend(budgeted, 6)
    eventually(lambda: "runaway" in listed(budgeted))
    budgeted.client.run_start(name="port", max_steps=10)
    budgeted.client.run_charge("port", steps=9)
    lines = [
        re.sub("  +", "  ", click.unstyle(event_line(event)))[10:]
        for event in budgeted.events("budget")
    ]
    assert lines == [
        "budget runaway of 0b6fa83a  $6.00 of $5.00  ok → spent",
        "port  9 of 10 steps  ok → warning",
    ]


def test_watch_shows_a_quota_with_its_pace():
    times = {"time": "2030-01-01T10:00:00Z", "runs_out_at": "2030-01-01T10:20:00Z"}
    quota = {"agent": "codex", "window": "five_hour", "used_pct": 85, "resets_at": None}
    line = event_line({"type": "quota", "from": "ok", "to": "warning", **times, **quota})
    assert "quota  codex five_hour 85%, runs out in 20m  ok → warning" in click.unstyle(line)


def test_wait_returns_for_a_budget_or_a_quota(budgeted):
    def wait(*options):
        return budgeted.run("hydrad", "wait", "--timeout", 0, *options)

    path = spend(budgeted, 4.5)
    eventually(lambda: "runaway" in listed(budgeted))
    assert "runaway (0b6fa83a): $4.50 of $5.00" in wait("--budget", "warning").stdout
    assert wait("--budget", "spent", "--quota", "warning").returncode == 124
    waiting = budgeted.spawn("hydrad", "wait", "--budget", "spent")
    eventually(lambda: budgeted.health()["subscribers"])
    append(path, usage_limit(4 * 10**9))
    spend(budgeted, 1)
    assert waiting.wait(15) == 0
    assert "five_hour 100%" in wait("--quota", "spent").stdout


def test_the_status_line_has_the_nearest_budget_and_a_quota_that_matters(budgeted):
    def line(used_pct):
        limits = {"five_hour": {"used_percentage": used_pct, "resets_at": time.time() + 60}}
        told = {"session_id": MAIN, "transcript_path": str(path), "rate_limits": limits}
        return budgeted.hook(told, "statusline")

    path = spend(budgeted, 1)
    assert line(10).endswith("$1.00 · runaway 20%\n")
    spend(budgeted, 7.5, "other")
    eventually(lambda: "runaway" in listed(budgeted))
    assert "$1.00 · daily 85% · five_hour 90%" in line(90)


def test_runs_shows_which_budget_stopped_one(budgeted):
    budgeted.client.run_start(name="port", max_cost=100)
    budgeted.client.record("s", "m", 1, run="port", spend={"input": 10, "usd": 6})
    budgeted.client.run_end("port")
    assert re.search(r"port +spent \(budget\)", budgeted.run("hydrad", "runs").stdout)
    assert (
        "spent (budget): the budget runaway is spent"
        in budgeted.run("hydrad", "runs", "port").stdout
    )


def test_top_extends_the_nearest_budget_and_stops_a_turn(budgeted):
    spend(budgeted, 2.5, "other")
    path = append(spend(budgeted, 6), prompt(), call(900, content=tool_use("t")))
    step = payload(budgeted, "PostToolBatch", session_id=MAIN, transcript_path=str(path))
    with Terminal(budgeted, "hydrad", "top") as terminal:
        terminal.shows("1 needs you", "daily 85% █████████░ $8.50 of $10.00", "runaway spent")
        terminal.press("e")
        terminal.shows("--budget runaway --max-cost")
        terminal.press("5", "Enter")
        terminal.shows("runaway 60%", "nobody needs you")
        terminal.press("B")
        terminal.shows("RENEWS", "$2.50 of $5.00")
        assert "continue" not in budgeted.hook(step)
        terminal.press("s")
        terminal.shows("End the turn of project 0b6fa83a?")
        terminal.press("y")
        terminal.shows("stops at its next hook")
    assert "stopped on request" in budgeted.hook(step)
