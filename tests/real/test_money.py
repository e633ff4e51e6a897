"""Caps on spend, and wrapped commands, with the real clients."""

import json
import shlex
import shutil

import psutil
import pytest

from tests.rig.api import Step
from tests.rig.api.exchange import Usage
from tests.rig.clients import MARK, bash, binary, claude, subagent
from tests.rig.home import put

CODEX = "codex exec --skip-git-repo-check --dangerously-bypass-hook-trust -s danger-full-access"
SHELL = "exec_command", {"cmd": MARK, "login": False}


@pytest.fixture
def both(real_claude):
    real_claude.add("codex")
    return real_claude


def run(sandbox, *arguments):
    done = sandbox.run("hydrad", "run", "--report", "report", *arguments)
    return done, json.loads((sandbox.project / "report").read_text())


def night(sandbox, script):
    put(sandbox.project / "night.sh", f"#!/bin/sh\n{script}\n").chmod(0o755)
    return "./night.sh"


def test_the_cost_is_the_clients_own_and_a_fork_or_resume_is_not_charged_it_again(real_claude):
    compacts = [Step([bash()], 100_000), Step([bash()], 190_000), Step([bash()]), Step()]
    main = [Step([subagent("sub", run_in_background=False)]), *compacts]
    real_claude.api.script(main=main, sub=compacts, fork=compacts)
    as_json = "--output-format", "json"
    done, report = run(real_claude, "--max-cost", 50, *claude("RUN:main", *as_json))
    first = json.loads(done.stdout)
    assert "compact_boundary" in next(real_claude.home.projects.glob("*/*.jsonl")).read_text()
    assert report["counters"]["cost"] == pytest.approx(first["total_cost_usd"], abs=1e-6)

    for prompt, *flags in ("RUN:fork", "--fork-session"), ("RUN:again",):
        again = claude(prompt, *as_json, "--resume", first["session_id"], *flags)
        done, report = run(real_claude, "--max-cost", 50, *again)
        gained = json.loads(done.stdout)["total_cost_usd"] - first["total_cost_usd"]
        assert report["counters"]["cost"] == pytest.approx(gained, abs=1e-6) != 0


def side_by_side(sandbox):
    sandbox.api.script(one=[Step([bash()])] * 40, two=[Step([SHELL])] * 40)
    first = shlex.join(["hydrad", "run", *claude("RUN:one")])
    return night(sandbox, f"{first} </dev/null &\nhydrad run {CODEX} RUN:two </dev/null &\nwait")


def test_two_clients_in_runs_of_their_own_stop_within_a_response_each_of_the_cap(both):
    done, report = run(both, "--max-tokens", "500k", side_by_side(both))
    assert (done.returncode, report["exceeded"]) == (123, "tokens"), done.stderr
    assert 25 <= len(both.api.requests) <= 25 + 2
    assert both.left_running() == []


def test_two_clients_in_runs_of_their_own_make_exactly_the_calls_allowed(both):
    done, _ = run(both, "--max-calls", 45, side_by_side(both))
    assert (done.returncode, both.tools_run()) == (123, 45), done.stderr


def test_agents_that_an_agent_starts_are_in_its_run(both):
    by_path = shlex.join([str(binary("claude")), *claude("RUN:one")[1:]])
    main = [Step([bash(f"{by_path} </dev/null")]), Step([bash(f"{CODEX} RUN:two </dev/null")])]
    both.api.script(main=main, one=[Step([bash()])], two=[Step([SHELL])])
    done, report = run(both, "--max-cost", 50, *claude())
    counters = report["counters"]
    assert (done.returncode, both.tools_run()) == (0, 2), done.stderr
    assert (counters["capability_calls"], counters["recursion_depth"]) == (4, 1)
    assert counters["tokens"] // 20_000 == len(both.api.requests) == 7


@pytest.mark.parametrize("way", ["--bare", "--setting-sources=user"])
def test_a_claude_by_its_path_that_has_no_hooks_ends_the_run(real_claude, way):
    real_claude.api.script(main=[Step([bash("sleep 30")])])
    command = shlex.join([str(binary("claude")), *claude("RUN:main", way)[1:]])
    unset = "" if way == "--bare" else "unset CLAUDE_CODE_PLUGIN_DIRS; "
    done, _ = run(real_claude, "--max-cost", 5, night(real_claude, unset + command))
    is_named = "Claude Code (process" in done.stderr or "hooks were not firing" in done.stderr
    assert (done.returncode, is_named) == (125, True), done.stderr


def test_each_response_counts_once_though_the_daemon_and_its_store_are_lost(real_claude):
    def lose_both():
        psutil.Process(real_claude.home.health()["pid"]).kill()
        shutil.rmtree(real_claude.home.state)

    def steps():
        yield from (Step([subagent("done")]), Step([bash()], 21_000), Step([bash()], 22_000))
        lose_both()
        yield from (Step([subagent("cut")], 23_000), Step([bash()], 24_000))

    def cut():
        yield Step([bash()], 30_000)
        lose_both()
        yield Step([bash()], 31_000)

    real_claude.api.script(main=steps(), done=[Step([bash()], 40_000)], cut=cut())
    done, report = run(real_claude, "--max-cost", 50, "hydrad", "run", *claude())
    assert done.returncode == 0, done.stderr
    assert report["counters"]["tokens"] == sum(real_claude.api.served("step").values())


def test_a_review_by_codex_is_held_to_the_cap_and_is_no_deeper(real_codex):
    real_codex.run("git", "init")
    real_codex.api.script(main=[Step([SHELL])] * 10)
    limits = "--max-tokens", "50k", "--max-depth", 0
    done, report = run(real_codex, *limits, *CODEX.split(), "review", "RUN:main")
    assert (done.returncode, report["exceeded"], len(real_codex.api.requests)) == (123, "tokens", 3)


def test_stop_at_looks_at_a_review_that_is_all_that_codex_does(real_codex):
    real_codex.run("git", "init")
    real_codex.api.script(main=[Step([SHELL], used) for used in (20_000, 21_000, 200_000, 201_000)])
    done, report = run(real_codex, "--stop-at", "70%", *CODEX.split(), "review", "RUN:main")
    assert (done.returncode, report["stopped"], len(real_codex.api.requests)) == (122, "stop_at", 3)


@pytest.mark.parametrize("command", [claude(), [*CODEX.split(), "RUN:main"]], ids=lambda x: x[0])
def test_usage_that_stops_showing_ends_a_run_with_a_cap(both, monkeypatch, command):
    answer = both.api.answer

    def blind(*request, **options):
        given = answer(*request, **options)
        return given._replace(usage=Usage(0, 0, 0, 0)) if given.number > 1 else given

    monkeypatch.setattr(both.api, "answer", blind)
    both.api.script(main=[Step([bash() if command[0] == "claude" else SHELL])] * 12)
    done, report = run(both, "--max-tokens", "60k", *command)
    assert (done.returncode, report["stopped"], both.tools_run()) == (125, "unmeasured", 4)


def test_a_skill_that_answers_in_its_sessions_place_is_not_taken_for_free(real_claude):
    skill = "---\nname: go\ndescription: go\ncontext: fork\n---\nRUN:main\n"
    put(real_claude.project / ".claude/skills/go/SKILL.md", skill)
    loop = "for n in 1 2 3 4; do claude -p /go </dev/null; done"
    done, report = run(real_claude, "--max-cost", 50, "sh", "-c", loop)
    assert done.returncode == 0, done.stderr
    assert report["counters"]["tokens"] == sum(real_claude.api.served("step").values())


def test_a_patch_that_codex_takes_out_of_a_shell_command_is_one_call(real_codex):
    patch = "apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: new\n+x\n*** End Patch\nEOF"
    real_codex.api.script(main=[Step([("exec_command", {"cmd": patch, "login": False})])])
    done, report = run(real_codex, "--max-calls", 1, *CODEX.split(), "RUN:main")
    assert (done.returncode, report["counters"]["capability_calls"]) == (0, 1), done.stderr
    assert (real_codex.project / "new").exists()
