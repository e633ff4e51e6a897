"""`--max-wait`: real clients pause for a limit, an outage, quota or a budget, and then finish."""

import itertools
import json
import os
import shlex
import signal
import struct
import tempfile
import time
import uuid
from contextlib import ExitStack, closing
from functools import partial

import psutil
import pytest

from hydrad.system.times import to_seconds
from tests.rig.api import Step, providers
from tests.rig.clients import MARK, Sandbox, bash, claude
from tests.rig.home import Home, eventually, put
from tests.rig.profiles import PROFILES
from tests.rig.quick import quick_only

BRIEFLY, HOURS = 5, 4 * 3600  # seconds


@pytest.fixture(params=quick_only(PROFILES, "claude-code"))
def real_client(request, home):
    with closing(Sandbox(home, request.param)) as sandbox:
        yield sandbox


def task(client, then=None, **first):
    """Script two steps and an answer. `then` is called as the first step is served."""
    steps = [Step([client.profile.shell(f"{MARK} # {n}")]) for n in range(2)]
    steps[0] = Step(steps[0].tools, then=then, **first)
    return [*steps, Step(text="finished")]


def limit_in_mid_task(client, seconds):
    client.env |= client.profile.on_a_plan
    client.api.script(main=task(client, lambda: client.api.refuse(client.profile.limit, seconds)))


def start(client, *flags, command=None, **options):
    ours = "--name", "night", "--report", client.home.path / "report", *flags
    command = command or client.profile.command()
    return client.spawn("hydrad", "run", *ours, "--", *command, **options)


def finish(client, process, timeout=100):
    output, errors = process.communicate(timeout=timeout)
    print(errors)
    return output, json.loads((client.home.path / "report").read_text())


def paused(home, count=1):
    """Return the latest `run_paused`, once there are so many and their agents are gone."""
    eventually(lambda: home.log.exists() and len(home.events("run_paused")) >= count, timeout=90)
    eventually(lambda: not home.processes("claude"))
    return home.events("run_paused")[-1]


def assert_finished_in_one_session(client, output, report):
    assert (report["status"], report["outcome"], report["error"]) == (0, "done", None)
    assert (len(report["sessions"]), client.tools_run(), output.count("finished")) == (1, 2, 1)
    assert report["counters"]["tokens"] == sum(client.api.served("step").values())
    types = [event["type"] for event in client.home.events("run_paused", "run_resumed")]
    assert (report["paused_until"], report["waited"] > 0) == (None, bool(types))
    assert types == ["run_paused", "run_resumed"] * (len(types) // 2)


def assert_paused_until_the_reset(client):
    [pause], [resumed] = client.home.events("run_paused"), client.home.events("run_resumed")
    assert (pause["paused_for"], pause["error"]) == ("usage_limit", "usage_limit")
    assert to_seconds(resumed["time"]) >= client.api.refuses_until


def test_a_limit_in_mid_task_is_waited_out(real_claude):
    limit_in_mid_task(real_claude, BRIEFLY)
    flags = "--max-wait", "5m", "--max-cost", 5, "--max-stall", 60
    run = start(real_claude, *flags, command=claude("RUN:main", "--output-format=json"))
    output, report = finish(real_claude, run)
    assert_finished_in_one_session(real_claude, output, report)
    assert json.loads(output)["session_id"] == report["sessions"][0]
    assert_paused_until_the_reset(real_claude)


@pytest.mark.parametrize("fault", quick_only(["outage", "network"], "outage"))
@pytest.mark.timeout(400)
def test_an_outage_is_waited_out(home, real_client, fault):
    api, profile = real_client.api, real_client.profile
    real_client.give_up_quickly()
    begin = {
        "outage": lambda: api.refuse(profile.outage, 999),
        "network": lambda: api.disconnect(999),
    }
    api.script(main=task(real_client, begin[fault]))
    run = start(real_client, "--max-wait", "5m", "--max-cost", 5)
    eventually(lambda: home.log.exists() and home.events("run_paused"), timeout=300)
    api.recover()
    assert_finished_in_one_session(real_client, *finish(real_client, run))


@pytest.mark.long
@pytest.mark.timeout(1000)
def test_every_client_as_it_comes_gets_through_five_minutes_of_a_limit_or_an_outage(home):
    """All run side by side. Some clients sit out a shorter limit, or this outage, by themselves."""
    with ExitStack() as stack:
        runs = []
        for agent, fault in itertools.product(PROFILES, ["limit", "outage"]):
            own = Home(stack.enter_context(tempfile.TemporaryDirectory(prefix="hd")))
            stack.enter_context(closing(own)).env["XDG_CACHE_HOME"] = home.env["XDG_CACHE_HOME"]
            client = stack.enter_context(closing(Sandbox(own, agent)))
            if fault == "limit":
                limit_in_mid_task(client, 330)
            else:
                begin = partial(client.api.refuse, client.profile.outage, 300)
                client.api.script(main=task(client, begin))
            runs.append((client, fault, start(client, "--max-wait", "1h", "--max-cost", 5)))
        for client, fault, run in runs:
            assert_finished_in_one_session(client, *finish(client, run, timeout=800))
            if fault == "limit":
                assert_paused_until_the_reset(client)


@pytest.mark.parametrize("fault", ["bad_key", "no_credit"])
def test_a_bad_key_or_missing_credit_is_never_waited_for(home, real_claude, fault):
    real_claude.give_up_quickly()
    real_claude.api.refuse(getattr(real_claude.profile, fault), 999)
    _, report = finish(real_claude, start(real_claude, "--max-wait", "1h"))
    error = {"bad_key": "auth", "no_credit": "billing"}[fault]
    assert (report["outcome"], report["error"], report["waited"]) == ("failed", error, 0)


def test_an_error_at_the_first_request_loses_no_task_that_names_its_session(home, real_client):
    api, profile = real_client.api, real_client.profile
    real_client.give_up_quickly()
    api.script(main=task(real_client))
    api.refuse(profile.outage, HOURS)
    own_id = [] if profile.agent in ("codex", "opencode") else ["--session-id", uuid.uuid4()]
    run = start(real_client, "--max-wait", "5m", command=[*profile.command(), *own_id])
    paused(home)
    api.recover()
    output, report = finish(real_client, run)
    assert (report["outcome"], output.count("finished"), real_client.tools_run()) == ("done", 1, 2)


@pytest.mark.long
@pytest.mark.timeout(300)
def test_codex_does_not_stall_on_a_lost_network(home, real_codex):
    real_codex.api.script(main=task(real_codex, lambda: real_codex.api.disconnect(999)))
    run = start(real_codex, "--max-wait", "1h", "--max-stall", "2m")
    assert paused(home)["paused_for"] == "network"
    real_codex.api.recover()
    assert_finished_in_one_session(real_codex, *finish(real_codex, run))


@pytest.mark.parametrize("waits_by_itself", [False, True])
def test_a_later_reset_ends_the_run_at_once(real_claude, waits_by_itself):
    limit_in_mid_task(real_claude, HOURS)
    env = real_claude.profile.to_wait_out_limits if waits_by_itself else {}
    _, report = finish(real_claude, start(real_claude, "--max-wait", "1h", env=env))
    assert (report["outcome"], report["error"], report["waited"]) == ("limited", "usage_limit", 0)
    assert "later than --max-wait allows" in report["why"]


@pytest.mark.parametrize(
    ("how", "status", "outcome"),
    [("stop", 121, "stopped"), ("signal", 143, "stopped")],
)
def test_a_paused_run_can_be_ended_also_after_the_daemon_was_killed(
    home, real_claude, how, status, outcome
):
    limit_in_mid_task(real_claude, HOURS)
    home.serve()
    run = start(real_claude, "--max-wait", "8h", "--max-stall", 30, "--timeout", "1h")
    until = paused(home)["paused_until"]
    home.kill()
    eventually(lambda: home.run("hydrad", "status").returncode == 0)
    assert [record["paused_until"] for record in home.client.status()["runs"]] == [until]
    if how == "stop":
        assert home.run("hydrad", "stop", "night").returncode == 0
    else:
        run.terminate()
    _, report = finish(real_claude, run)
    assert (run.returncode, report["outcome"], report["paused_until"]) == (status, outcome, None)
    assert len(home.events("run_paused", "run_resumed")) == 1


@pytest.mark.long
def test_a_pause_counts_towards_the_deadline_which_can_be_extended(home, real_claude):
    limit_in_mid_task(real_claude, HOURS)
    run = start(real_claude, "--max-wait", "8h", "--timeout", 12)
    paused(home)
    assert home.run("hydrad", "extend", "night", "--timeout", 2).returncode == 0
    _, report = finish(real_claude, run)
    assert (run.returncode, report["outcome"]) == (124, "deadline")
    assert report["counters"]["elapsed"] >= 14


@pytest.mark.long
def test_a_paused_run_that_is_suspended_starts_no_agent_until_it_is_continued(home, real_claude):
    limit_in_mid_task(real_claude, BRIEFLY)
    run = start(real_claude, "--max-wait", "1h", process_group=0)
    paused(home)
    front = psutil.Process(run.pid)

    def is_suspended():
        os.killpg(run.pid, signal.SIGTSTP)
        return front.status() == psutil.STATUS_STOPPED

    eventually(is_suspended)
    eventually(lambda: home.events("run_resumed"))
    time.sleep(1)
    assert real_claude.tools_run() == 1
    os.killpg(run.pid, signal.SIGCONT)
    assert_finished_in_one_session(real_claude, *finish(real_claude, run))


@pytest.mark.parametrize("agent", quick_only(["claude-code", "codex"], "claude-code"))
@pytest.mark.parametrize("ends_by", quick_only(["extend", "reset"], "extend"))
def test_max_quota_on_a_script_pauses_the_agent_inside_it(home, agent, ends_by):
    with closing(Sandbox(home, agent)) as client:
        client.env |= client.profile.subscribe(home.path)
        quota = providers.claude_quota if agent == "claude-code" else providers.chatgpt_quota

        def steps():
            reset = int(time.time()) + (8 if ends_by == "reset" else HOURS)
            for number in itertools.count():
                if home.events("run_resumed"):
                    yield Step(text="finished", headers=quota("five_hour", 1, reset + HOURS))
                tools = [client.profile.shell(f"{MARK} # {number}")]
                yield Step(tools, headers=quota("five_hour", 92, reset))

        client.api.script(main=steps())
        flags = "--max-quota", "five_hour=90%", "--max-wait", "8h"
        run = start(client, *flags, command=["sh", "-c", shlex.join(client.profile.command())])
        assert (paused(home)["paused_for"], client.tools_run() <= 2) == ("quota", True)
        if ends_by == "extend":
            assert home.run("hydrad", "extend", "night", "--max-quota", "5%").returncode == 0
        output, report = finish(client, run)
        assert (report["outcome"], output, report["waited"] > 0) == ("done", "finished\n", True)
        assert report["counters"]["tokens"] == sum(client.api.served("step").values())
        assert len(home.events("run_ended")[0]["sessions"]) == 1


def zone_with_midnight_in(seconds, folder):
    """Write a time zone's file, and return its name and the variable with which it is found."""
    offset = -int(time.time() + seconds) % 86_400
    offset -= 86_400 * (offset > 43_200)
    header = b"TZif" + bytes(16) + struct.pack(">6l", 0, 0, 0, 0, 1, 4)
    put(folder / "Near/Midnight", header + struct.pack(">lbb", offset, 0, 0) + b"MID\0")
    return "Near/Midnight", {"PYTHONTZPATH": str(folder)}


def spend_a_daily_budget(client, seconds_to_midnight):
    home = client.home
    zone, env = zone_with_midnight_in(seconds_to_midnight, home.path / "zones")
    budget = {"name": "daily", "per": "day", "max_tokens": 45_000}
    put(home.settings, {"timezone": zone, "budgets": [budget]})
    client.api.script(main=task(client, used=50_000))
    run = start(client, "--max-wait", "8h", env=env)
    assert paused(home)["paused_for"] == "budget"
    return run


def assert_finished_under_the_budget(client, output, report):
    assert (report["outcome"], output.count("finished"), len(report["sessions"])) == ("done", 1, 1)
    assert report["counters"]["tokens"] == sum(client.api.served("step").values())


def test_a_daily_budget_is_waited_for_until_it_is_extended(home, real_client):
    run = spend_a_daily_budget(real_client, HOURS)
    home.client.budget_extend("daily", max_tokens=10**6)
    assert_finished_under_the_budget(real_client, *finish(real_client, run))


@pytest.mark.long
def test_a_budget_that_is_waited_for_can_be_given_another_period(home, real_claude):
    run = spend_a_daily_budget(real_claude, HOURS)
    daemon = home.health()["pid"]
    put(home.settings, {"budgets": [{"name": "daily", "per": "week", "max_tokens": 10**6}]})
    assert_finished_under_the_budget(real_claude, *finish(real_claude, run))
    assert home.health()["pid"] == daemon


@pytest.mark.long
def test_a_daily_budget_is_waited_for_until_midnight(real_claude):
    run = spend_a_daily_budget(real_claude, 30)
    assert_finished_under_the_budget(real_claude, *finish(real_claude, run))


def test_a_task_that_starts_under_a_spent_budget_is_not_lost(home, real_claude):
    put(home.settings, {"budgets": [{"name": "monthly", "per": "month", "max_tokens": 1000}]})
    real_claude.api.script(first=[Step(text="finished")], main=task(real_claude))
    first = start(real_claude, "--max-wait", "40d", command=claude("RUN:first"))
    output, report = finish(real_claude, first)  # its last response has spent the budget
    assert (report["outcome"], output) == ("done", "finished\n")
    before = len(home.events("run_paused"))
    command = claude("RUN:main", "--session-id", "11111111-2222-4333-8444-555555555555")
    run = start(real_claude, "--max-wait", "40d", command=command)
    paused(home, before + 1)
    assert not real_claude.api.prompts("main")
    home.client.budget_extend("monthly", max_tokens=10**6)
    output, report = finish(real_claude, run)
    assert (report["outcome"], output, real_claude.tools_run()) == ("done", "finished\n", 2)


@pytest.mark.long
def test_runs_that_wait_for_one_reset_start_in_different_seconds(home, real_claude):
    real_claude.env |= real_claude.profile.on_a_plan
    real_claude.api.script(**{name: [Step(text="finished")] for name in "abc"})
    real_claude.api.refuse(real_claude.profile.limit, 10)
    line = "hydrad run --name {0} -- " + shlex.join(claude("RUN:{0}")) + " &"
    script = "\n".join([*map(line.format, "abc"), "wait"])
    run = start(real_claude, "--max-wait", "1m", "--max-cost", 5, command=["sh", "-c", script])
    output, report = finish(real_claude, run)
    assert (report["outcome"], output) == ("done", "finished\n" * 3)
    seconds = [int(to_seconds(event["time"])) for event in home.events("run_resumed")]
    assert len(set(seconds)) == len(seconds) > 1


def test_a_limit_while_a_note_is_written_only_delays_the_hand_off(real_claude):
    api = real_claude.api
    real_claude.env |= real_claude.profile.on_a_plan
    full = Step([bash()], 150_000, then=lambda: api.refuse(real_claude.profile.limit, BRIEFLY))
    api.script(main=[full, Step(text="finished")], note=[Step(text="a note", used=151_000)])
    flags = "--max-wait", "1m", "--stop-at", "70%", "--handoffs", 1
    output, report = finish(real_claude, start(real_claude, *flags))
    assert (report["outcome"], output, report["handoffs"]) == ("done", "finished\n", 1)
    assert (report["waited"] > 0, "a note" in api.prompts("main")[-1]) == (True, True)


def test_a_task_that_starts_under_a_budget_for_quota_waits_until_that_is_raised(home, real_claude):
    def allow(share):
        put(home.settings, {"budgets": [{"name": "reserve", "per": "session", "max_quota": share}]})

    allow("90%")
    real_claude.env |= real_claude.profile.subscribe(home.path)
    full = providers.claude_quota("five_hour", 92, int(time.time()) + HOURS)
    first = [Step([bash("true")], headers=full), Step(text="finished", headers=full)]
    real_claude.api.script(first=first, main=[Step(text="finished", headers=full)])
    finish(real_claude, start(real_claude, "--max-cost", 5, command=claude("RUN:first")))
    run = start(real_claude, "--max-wait", "8h", command=claude("RUN:main"))
    assert paused(home)["paused_for"] == "budget"
    time.sleep(3)  # the daemon looks at each pause once a second
    assert not home.events("run_resumed")
    allow("99%")
    output, report = finish(real_claude, run, timeout=40)
    assert (report["outcome"], output) == ("done", "finished\n")
