"""A run is ungoverned only on evidence, shown on the real clients."""

import json
import shlex
import signal
import time
from contextlib import closing

import pytest

from hydrad.agents.recognition import candidate_in
from tests.rig.api import Step
from tests.rig.clients import MARK, Sandbox, bash, claude
from tests.rig.home import eventually, put
from tests.rig.profiles import OLDEST, PROFILES
from tests.rig.profiles.profile import hooks
from tests.rig.quick import quick_only

WAITS = "until [ -e go ]; do sleep 0.1; done"


@pytest.fixture
def real_client(request, home):
    with closing(Sandbox(home, request.param)) as sandbox:
        yield sandbox


@pytest.mark.parametrize("real_client", quick_only(PROFILES, "codex"), indirect=True)
def test_an_orphan_with_no_hooks_and_a_home_of_its_own_is_charged_and_told_of(home, real_client):
    client = real_client
    (elsewhere := home.path / "elsewhere").mkdir()
    home.serve(env={"HOME": str(elsewhere), "XDG_STATE_HOME": str(home.state.parent)})
    starter = "from hydrad.client import Client; print(Client().run_start(max_cost=5)['run'])"
    run = home.run("python", "-c", starter).stdout.strip()

    def main():
        yield Step([client.profile.shell()])
        yield Step([client.profile.shell(WAITS)])

    client.api.script(main=main())
    env = {"HYDRAD_RUN": run, "npm_config_fetch_retries": "0"}
    agent = client.spawn(*client.profile.command(), env=env)
    [event] = eventually(lambda: home.events("run_stopped"), timeout=100)
    (client.project / "go").touch()
    agent.communicate(timeout=60)
    assert (event["run"], event["stopped"]) == (run, "ungoverned")
    assert home.client.run_end(run)["counters"]["tokens"] >= 3 * 20_000


@pytest.mark.parametrize("real_client", quick_only(PROFILES, "codex"), indirect=True)
def test_a_slow_start_is_not_blamed_for_the_users_own_agent_in_the_same_folder(home, real_client):
    """The run's client is frozen before it can write anything."""
    client = real_client
    home.serve()
    run = home.client.run_start(max_cost=5)["run"]
    starting = client.spawn(*client.profile.command("RUN:never"), env={"HYDRAD_RUN": run})
    while not candidate_in(starting.pid):
        assert starting.poll() is None
    starting.send_signal(signal.SIGSTOP)
    client.api.script(main=[Step([client.profile.shell("sleep 1")])])
    done = client.run(*client.profile.command(), env={"npm_config_fetch_retries": "0"})
    assert done.returncode == 0, done.stderr
    ended = home.client.run_end(run)
    assert (ended["stopped"], ended["counters"]["tokens"]) == (None, 0)


@pytest.mark.parametrize("real_client", quick_only([*PROFILES, *OLDEST], "codex"), indirect=True)
def test_a_client_behind_a_wrapper_is_known_and_its_chores_are_left_alone(home, real_client):
    client = real_client
    real = (wrapper := home.path / "bin" / client.profile.program).resolve()
    wrapper.unlink()
    put(wrapper, f'#!/bin/sh\nexec {real} "$@"\n').chmod(0o755)
    task = client.profile.command()
    chores = shlex.join([*task, "--help"]), shlex.join([str(real), *task[1:], "--version"])
    client.api.script(main=[Step([client.profile.shell(f"{MARK} # {n}")]) for n in range(3)])
    script = "; ".join([*chores, shlex.join(task)])
    done = client.run("hydrad", "run", "--max-calls", 2, "sh", "-c", script)
    assert (done.returncode, client.tools_run()) == (123, 2), done.stderr


@pytest.mark.parametrize("calls_a_model", [True, False])
def test_claude_code_as_an_mcp_server_ends_the_run_only_if_it_calls_a_model(
    home, real_codex, calls_a_model
):
    real_codex.add("claude-code")
    server = {
        "command": str(home.path / "bin/claude"),
        "args": ["mcp", "serve"],
        "required": True,
        "startup_timeout_sec": 60,
        "default_tools_approval_mode": "approve",
        "env_vars": [name for name in real_codex.env if name.startswith(("ANTHROPIC", "CLAUDE"))],
    }
    lines = (f"{key} = {json.dumps(value)}\n" for key, value in server.items())
    with open(home.path / ".codex/config.toml", "a") as settings:
        settings.writelines(["[mcp_servers.cc]\n", *lines])
    delegate = {"description": "s", "prompt": "RUN:sub", "subagent_type": "general-purpose"}
    tool = ("mcp__cc.Agent", delegate) if calls_a_model else ("mcp__cc.Bash", {"command": MARK})
    real_codex.api.script(main=[Step([tool])], sub=[Step([bash("sleep 100")], 100_000)])
    flags = "--max-tokens", "1M", "--report", home.path / "report"
    done = real_codex.run("hydrad", "run", *flags, *real_codex.profile.command())
    tokens = json.loads((home.path / "report").read_text())["counters"]["tokens"]
    if calls_a_model:
        assert (done.returncode, tokens >= 100_000) == (125, True), done.stderr
    else:
        assert (done.returncode, real_codex.tools_run()) == (0, 1), done.stderr


@pytest.mark.long
def test_a_slow_set_up_hook_ends_no_run(home, real_claude):
    put(home.claude_settings, hooks("Setup", "sleep 25"))
    real_claude.api.script(main=[Step([bash()])])
    done = real_claude.run("hydrad", "run", "--max-cost", 5, *claude("RUN:main", "--init"))
    assert (done.returncode, real_claude.tools_run()) == (0, 1), done.stderr


def test_a_compaction_is_no_subagent(home, real_claude):
    real_claude.api.script(main=[Step([bash()], used) for used in (100_000, 190_000, 30_000)])
    done = real_claude.run("hydrad", "run", "--max-depth", 0, *claude())
    assert (done.returncode, real_claude.tools_run()) == (0, 3), done.stderr
    assert any("compact_boundary" in x.read_text() for x in home.projects.glob("*/*.jsonl"))


def test_a_tool_that_is_interrupted_was_not_refused(real_claude):
    real_claude.api.script(main=[Step([bash("kill -INT $(cat pid); sleep 100")])])
    script = 'sh -c \'echo $$ > pid; exec "$@"\' - "$@"; true'
    done = real_claude.run("hydrad", "run", "--max-calls", 5, "sh", "-c", script, "-", *claude())
    assert ("1/5 calls" in done.stderr, "refused" in done.stderr) == (True, False), done.stderr


READS = {
    "pi": ("read", "path"),
    "gemini": ("read_file", "file_path"),
}


@pytest.mark.parametrize("real_client", quick_only(READS, "pi"), indirect=True)
def test_a_tool_with_no_output_is_no_sign_of_a_changed_client(real_client):
    tool, field = READS[real_client.profile.program]
    files = [put(real_client.project / name, "") for name in "abcd"]
    real_client.api.script(main=[Step([(tool, {field: str(file)})]) for file in files])
    done = real_client.run("hydrad", "run", "--max-bytes", "1MB", *real_client.profile.command())
    assert (done.returncode, "4 calls" in done.stderr) == (0, True), done.stderr


@pytest.mark.parametrize("real_client", quick_only(["codex", "copilot"], "codex"), indirect=True)
def test_a_hook_that_is_heard_after_its_tool_has_returned_counts_nothing_twice(daemon, real_client):
    profile, send = real_client.profile, daemon.daemon.send_signal
    first = Step([profile.shell()], then=lambda: send(signal.SIGSTOP))
    real_client.api.script(main=[first, Step(then=lambda: (time.sleep(2), send(signal.SIGCONT)))])
    assert real_client.run("hydrad", "run", "--", *profile.command()).returncode == 0
    [counters] = (event["counters"] for event in daemon.events("run_ended"))
    assert (counters["steps"], counters["capability_calls"]) == (1, 1)
