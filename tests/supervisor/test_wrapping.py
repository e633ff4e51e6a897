"""Commands that are not agents, and runs inside runs."""

import json
import shlex

import pytest

from tests.rig.fakes import fake_client
from tests.rig.home import put

FIVE_STEPS = "step && step && step && step && step"
CLAUDE = f"claude -p {shlex.quote(FIVE_STEPS)}"

CLEAN = "env -i HOME=$HOME PATH=$PATH"


def run(home, *flags, script, **options):
    """Its status, the tools that ran, its report and what it said."""
    put(home.path / "night.sh", f"#!/bin/sh\n{script}\n").chmod(0o755)
    done = home.run("hydrad", "run", *flags, "--report", "report", "./night.sh", **options)
    marks = home.path / "marks"
    tools = len(marks.read_text().split()) if marks.exists() else 0
    return done.returncode, tools, json.loads((home.path / "report").read_text()), done.stderr


@pytest.mark.parametrize("way", ["", "nice ", f"{CLEAN} "])
def test_a_script_is_held_to_the_limit_and_does_not_go_on(home, agent, way):
    status, tools, _, said = run(home, "--max-calls", 7, script=f"{way}{CLAUDE}\n" * 2 + "touch on")
    assert (status, tools, (home.path / "on").exists()) == (123, 7, False)
    assert "governing the agents that ./night.sh starts (on PATH: claude)" in said


def test_a_script_that_starts_no_agent_is_no_success(home, agent):
    status, _, _, said = run(home, "--max-cost", "$5", script="claude --version")
    assert (status, "started no agent" in said) == (125, True)
    assert run(home, "--max-cost", 5, script="exit 3")[0] == 3


def test_a_loop_that_records_no_spend_is_told_so_where_a_limit_needs_it(home):
    script = "hydrad record s claude-sonnet-4-6 10k"
    status, _, _, said = run(home, "--max-cost", 5, script=script)
    assert (status, "give `hydrad record` a --spend" in said) == (125, True)
    assert run(home, "--stop-at", "70%", script=script)[0] == 0


@pytest.mark.parametrize("way", ["", CLEAN])
def test_a_record_is_charged_to_its_senders_run_or_the_child_that_it_is_in(home, way):
    program = (
        "from hydrad.client import Client; c = Client(); child = c.run_start()['run'];"
        "[c.record('s', 'm', 10, run=run, spend={'usd': 1}) for run in (None, child, None)];"
        "print(c.run_end(child)['counters']['cost'])"
    )
    script = f"{way} python -c {shlex.quote(program)} > child"
    status, _, report, said = run(home, "--max-cost", 5, script=script)
    assert (status, report["counters"]["cost"]) == (0, 3), said
    assert float((home.path / "child").read_text()) == 2


def test_a_loop_of_ones_own_is_charged_through_the_environment(home):
    program = (
        "import os; from hydrad.client import Client; run = os.environ['HYDRAD_RUN'];"
        "Client().run_charge(run, cost=0.25, tokens=100);"
        "Client().record('s', 'claude-sonnet-4-6', 10, run=run, spend={'output': 100_000})"
    )
    status, _, report, _ = run(home, "--max-cost", 5, script=f"python -c {shlex.quote(program)}")
    assert (status, report["counters"]["cost"], report["counters"]["tokens"]) == (0, 1.75, 100_100)


def test_an_agent_that_a_shim_refuses_ends_the_run_whatever_the_script_says(home, agent):
    status, tools, _, said = run(home, "--max-calls", 9, script=f"{CLAUDE} --bare; exit 0")
    assert (status, tools, "--bare switches" in said) == (125, 0, True)


def test_an_agent_that_slips_past_the_shims_is_found_and_ended(home):
    codex = fake_client(home.path / "codex")  # a client that no variable can give hooks
    put(home.path / "exec", "sleep 30")
    status, _, _, said = run(home, "--max-calls", 9, script=f"{codex} exec & wait")
    assert (status, "Codex (process" in said) == (125, True)


def test_a_deadline_alone_refuses_no_agent(home, agent):
    assert run(home, "--timeout", 60, script=f"{CLAUDE} --bg")[:2] == (0, 5)


def test_children_share_their_parents_budget_and_keep_their_own(home, agent):
    script = f"""
        hydrad run --max-calls 2 --report a {CLAUDE}
        hydrad run --report b {CLAUDE}
        hydrad run --max-calls 50 --report c {CLAUDE}
    """
    status, tools, outer, _ = run(home, "--max-calls", 9, script=script)
    assert (status, tools, outer["counters"]["capability_calls"]) == (123, 9, 9)
    a, b = (json.loads((home.path / name).read_text()) for name in "ab")
    assert (a["status"], a["parent"], b["status"]) == (123, outer["run"], 0)
    logged = [json.loads(line) for line in home.log.read_text().splitlines()]
    assert [e["stopped"] for e in logged if e["type"] == "run_ended"] == [
        None,
        None,
        "parent",
        None,
    ]


@pytest.mark.parametrize("flags", ["", "--max-calls 50"])
def test_a_run_with_a_clean_environment_is_still_a_child(home, agent, flags):
    script = f"{CLEAN} hydrad run {flags} {CLAUDE}"
    assert run(home, "--max-calls", 2, script=script)[:2] == (123, 2)


@pytest.mark.parametrize(("way", "status"), [("", 0), (f"{CLEAN} XDG_STATE_HOME=$HOME/other", 125)])
def test_an_agent_in_a_run_that_is_no_part_of_ours_ends_ours(home, way, status):
    fake_client(home.path / "claude")
    put(home.path / "work", "sleep 1")
    inner = "sh -c './claude work; hydrad record s m 1 --spend usd=1'"
    script = f"{way} hydrad run --max-calls 5 {inner}"
    ended, _, _, said = run(home, "--max-calls", 2, script=script)
    assert (ended, "no part of this run" in said) == (status, bool(status)), said


def test_hooks_are_ended_after_the_agents_that_wait_for_them(home):
    waits = "import signal, sys, time; signal.pthread_sigmask(signal.SIG_BLOCK, [15]); "
    waits += "signal.sigwait([15]); time.sleep(float(sys.argv[1])); print(sys.argv[0])"
    for name in "client", "hydrad-hook":
        put(home.path / name, waits)
    run(home, script="exec > ended; python -IS hydrad-hook 0 & python client 0.05 &")
    assert (home.path / "ended").read_text().split() == ["client", "hydrad-hook"]


def test_a_child_needs_no_agent_for_its_parents_sake(home, agent):
    assert run(home, "--max-calls", 9, script=f"hydrad run --timeout 60 true && {CLAUDE}")[0] == 0


def test_a_child_of_a_budget_that_has_ended_does_not_start(home):
    done = home.run("hydrad", "run", "touch", "ran", env={"HYDRAD_RUN": "run-0123456789ab"})
    assert (done.returncode, "unset it" in done.stderr) == (125, True)
    assert not (home.path / "ran").exists()


@pytest.mark.parametrize("client", ["claude", "hydrad run claude", "$HOME/bin/claude"])
def test_an_agent_that_an_agent_starts_is_one_level_deeper(home, agent, client):
    inner = shlex.quote(f"begin_tool && SESSION=inner {client} -p step")
    assert run(home, "--max-depth", 1, script=f"claude -p {inner}")[:2] == (0, 2)
    (home.path / "marks").unlink()
    status, tools, report, _ = run(home, "--max-depth", 0, script=f"claude -p {inner}")
    assert (status, tools, report["exceeded"]) == (123, 1, "recursion_depth")


def test_a_tree_of_runs_survives_the_daemon(daemon, agent):
    script = "step; pause; step; step; step"
    inner = "hydrad", "run", "--max-calls", 3, "hydrad"
    agent.start_and_pause(script, hydrad=inner)
    daemon.kill()
    assert agent.finish() == (123, 3)


@pytest.mark.parametrize("how", ["exec", ""])
def test_a_wrapper_that_calls_the_next_of_its_name_reaches_the_agent(home, agent, how):
    wrapper = f"""#!/bin/bash
        for next in $(type -ap claude); do [ $next -ef $0 ] || {{ {how} $next "$@"; exit; }}; done
    """
    put(home.path / "own/claude", wrapper).chmod(0o755)
    env = {"PATH": f"{home.path}/own:{home.env['PATH']}"}
    limits = "--max-calls", 3, "--max-depth", 0, "--timeout", 40
    assert run(home, *limits, script=CLAUDE, env=env)[:2] == (123, 3)


def test_a_run_can_start_in_a_folder_that_is_gone(home, agent):
    inner = shlex.quote(f"cd; {CLAUDE}")
    script = f"mkdir d; cd d; rmdir ../d; hydrad run --max-calls 2 --report r sh -c {inner}"
    done = home.run("sh", "-c", script)
    assert (done.returncode, "cannot write r" in done.stderr) == (123, True), done.stderr
