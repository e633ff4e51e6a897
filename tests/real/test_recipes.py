"""The examples of the guides that start an agent, and `Client.run`, with the real Claude Code."""

import itertools
import json
import re
import shutil
from importlib.util import find_spec

import pytest

from tests.rig import night
from tests.rig.api import Step
from tests.rig.clients import AS_USER, MARK, bash, binary, claude, program, require
from tests.rig.home import ROOT, eventually, put
from tests.rig.manual import blocks
from tests.rig.profiles import PROFILES

# Stands in for `docker run`: a home, a /tmp and processes of its own, and the working folder.
DOCKER = f"""#!/bin/sh
while [ "$1" != my-agent-image ]; do shift; done; shift
exec unshare {"--map-root-user" * AS_USER} --mount --pid --fork --mount-proc sh -c '
  mkdir "$HOME/inside" && mount -t tmpfs none "$HOME/inside" &&
  export HOME="$HOME/inside" TMPDIR="$HOME/inside" && "$@"' sh "$@"
"""
NIGHT, ORCHESTRATOR = "docs/guides/night.md", "docs/guides/orchestrator.md"


def forever():
    return (Step([bash(f"{MARK} # {n}")]) for n in itertools.count())


def test_an_overnight_batch(home, real_claude):
    project, api = real_claude.project, real_claude.api
    odd = '-it\'s $(touch oops) "ü" *'
    night.set_up(real_claude, {"port": "RUN:port", odd: "RUN:odd"})
    api.script(
        port=[Step([bash()], 900_000), Step([bash()]), Step(text="ported")],
        odd=[Step([bash()]), *[Step(status=400)] * 9],
    )
    done = real_claude.run("sh", "-c", night.START)
    assert done.returncode == 1, done.stderr
    ended = {event["name"]: event for event in home.events("run_ended")}
    assert {name: (run["outcome"], run["handoffs"]) for name, run in ended.items()} == {
        "night": ("failed", 0),
        "port": ("done", 1),
        odd: ("failed", 0),
    }
    assert ended["night"]["counters"]["capability_calls"] == 3

    api.script(odd=[Step(text="mended")])
    for _ in range(2):
        done = real_claude.run("sh", "-c", night.CARRY_ON)
        assert done.returncode == 0, done.stderr
    assert (night.folder_of(project, "port") / "answer").read_text() == "ported\n"
    assert (night.folder_of(project, "port") / "work/marks").read_text() == "x\nx\n"
    assert (night.folder_of(project, odd) / "answer").read_text().endswith("mended\n")
    assert not list(home.path.rglob("oops"))


def without_agents(home, tasks, stand_in):
    """Return a repository whose night.sh runs a shell command in place of each `hydrad run`."""
    program("git")
    project = home.path / "project"
    night.write_night(project, dict.fromkeys(tasks, "A task."), PROFILES["claude-code"])
    home.run("sh", "-c", night.COMMIT_ALL, cwd=project, check=True)
    put(home.path / "bin/hydrad", f"#!/bin/sh\n{stand_in}\n").chmod(0o755)
    home.env["PATH"] = f"{home.path}/bin:{home.env['PATH']}"
    return project


def test_the_overnight_script_runs_three_tasks_at_once_and_loses_nothing_when_run_again(home):
    wait_for_three = 'until [ "$(grep -c start ~/log)" -ge 3 ]; do sleep 0.01; done; sleep 0.1'
    work = f"echo start >>~/log; {wait_for_three}; echo 0 | tee -a marks; echo end >>~/log"
    project = without_agents(home, "abcdefg", work)
    for _ in range(2):
        home.run("./night.sh", cwd=project, check=True)
    changes = (1 if word == "start" else -1 for word in (home.path / "log").read_text().split())
    assert max(itertools.accumulate(changes)) == 3
    for task in "abcdefg":
        assert night.marks_of(project, task) == [0, 0]
        assert (night.folder_of(project, task) / "answer").read_text() == "0\n0\n"


@pytest.mark.parametrize("call", ["mkdir", "write", "rename", "unlink"])
def test_the_overnight_script_survives_a_kill_at_each_step_of_making_a_worktree(home, call):
    project = without_agents(home, "a", "git status --short && cat tasks/a.md")
    killing = f"{program('strace')} -f -o /dev/null -e inject=/^{call}:signal=KILL:when=$WHEN"
    git = program("git")
    wrapper = f'[ "$WHEN" ] && [ "$1" = worktree ] && exec {killing} {git} "$@"\nexec {git} "$@"'
    put(home.path / "bin/git", f"#!/bin/sh\n{wrapper}\n").chmod(0o755)
    for when in itertools.count(1):
        was_killed = home.run("./night.sh", cwd=project, env={"WHEN": str(when)}).returncode
        if not was_killed:
            break
        again = home.run("./night.sh", cwd=project)
        assert again.returncode == 0, (when, again.stderr)
        assert (night.folder_of(project, "a") / "answer").read_text() == "A task."
        shutil.rmtree(f"{project}.night")
        shutil.rmtree(project / ".git/worktrees")
    assert when > 1


@pytest.mark.parametrize(
    ("call", "passes"), [(bash(), True), (("WebSearch", {"query": "anything"}), False)]
)
def test_a_ci_job(real_claude, call, passes):
    real_claude.api.script(main=[Step([call]), Step()])
    env = {"TASK": "RUN:main", "ANTHROPIC_MODEL": "claude-sonnet-4-6"}
    [job] = blocks(NIGHT, "sh", "A CI job")
    done = real_claude.run("sh", "-ec", job, env=env)
    report = json.loads((real_claude.project / "run.json").read_text())
    assert (done.returncode == 0, report["outcome"]) == (passes, "done" if passes else "denied")
    eventually(lambda: not real_claude.left_running())


def test_an_orchestrator_starts_an_agent_under_a_budget(real_claude):
    [source] = blocks(ORCHESTRATOR, "python", "Start an agent under a budget")
    [shown] = blocks(ORCHESTRATOR, "text", "Start an agent under a budget")
    real_claude.api.script(main=[Step([bash()]), Step(text="Ported.")])
    done = real_claude.run("python", "-c", source, "RUN:main")
    assert (done.stdout, real_claude.tools_run()) == (shown, 1), done.stderr


@pytest.mark.parametrize("sources", ["[]", '["user", "project", "local"]'])
def test_the_agent_sdk_makes_exactly_three_calls(home, real_claude, sources):
    require(find_spec("claude_agent_sdk"), "the Agent SDK is not installed")
    pinned = f"setting_sources={sources}, cli_path={str(binary('claude'))!r}"
    [example] = blocks(ORCHESTRATOR, "python", "The Agent SDK")
    source = example.replace("setting_sources=[]", pinned)
    real_claude.api.script(main=forever())
    done = real_claude.run("python", "-c", source, "RUN:main")
    assert (done.stdout.split()[:1], real_claude.tools_run()) == (["spent"], 3), done.stderr
    eventually(lambda: not real_claude.left_running())
    assert not list(home.path.glob("hydrad-*"))


def test_an_agent_in_a_container(home, real_claude):
    docker = put(home.path / "bin/docker", DOCKER)
    docker.chmod(0o755)
    is_allowed = real_claude.run(docker, "my-agent-image", "rmdir", "--version").returncode == 0
    require(is_allowed, "mount and pid namespaces are not allowed")
    (home.path / "inside").rmdir()
    real_claude.api.script(main=forever())
    [example] = blocks(NIGHT, "sh", "An agent in a container")
    command = example.replace("200", "3")
    done = real_claude.run("sh", "-ec", command, env={"TASK": "RUN:main"})
    report = json.loads((real_claude.project / "run.json").read_text())
    assert (done.returncode, report["outcome"], real_claude.tools_run()) == (123, "spent", 3)
    assert not home.state.exists()


WITH_A_RUN = """
import os, subprocess, sys
from hydrad.client import Client
with Client().run(max_capability_calls="1k") as run:
    subprocess.run(sys.argv[1:], env={**os.environ, **run.env}, stdout=sys.stderr)
print(run.record["outcome"], run.record["counters"]["capability_calls"])
"""


def steps_until_stopped(home, client):
    """The third step waits for the alarm, and so it is the last if that comes in time."""
    yield from (Step([client.profile.shell(f"{MARK} # {n}")]) for n in range(2))
    eventually(lambda: home.events("run_stopped"))


def test_an_agent_without_hooks_under_a_bare_run_id_is_told_of(daemon, real_claude):
    run = daemon.client.run_start(max_capability_calls=100)["run"]
    real_claude.api.script(main=steps_until_stopped(daemon, real_claude))
    assert real_claude.run(*claude(), env={"HYDRAD_RUN": run}).returncode == 0
    [event] = daemon.events("run_stopped")
    assert (event["run"], event["stopped"]) == (run, "ungoverned")


def test_claude_code_with_its_hooks_off_is_ungoverned(home, real_claude):
    real_claude.api.script(main=steps_until_stopped(home, real_claude))
    done = real_claude.run("python", "-c", WITH_A_RUN, *claude("RUN:main", "--bare"))
    assert done.stdout.split()[:1] == ["ungoverned"], done.stderr


def test_codex_which_no_variable_governs_is_ungoverned(home, real_codex):
    real_codex.api.script(main=steps_until_stopped(home, real_codex))
    done = real_codex.run("python", "-c", WITH_A_RUN, *real_codex.profile.command())
    assert done.stdout.split()[:1] == ["ungoverned"], done.stderr


def test_a_healthy_agent_is_not_blamed_for_one_outside_the_run(home, real_claude):
    def main():
        yield Step([bash()])
        yield Step([bash("until [ -e outsider-done ]; do sleep 0.1; done")])

    real_claude.api.script(main=main(), other=itertools.islice(forever(), 4))
    run = real_claude.spawn("python", "-c", WITH_A_RUN, *claude())
    eventually(real_claude.tools_run, timeout=60)
    assert real_claude.run(*claude("RUN:other")).returncode == 0
    (real_claude.project / "outsider-done").touch()
    assert run.communicate(timeout=60)[0] == "done 2\n"


def test_the_readmes_first_run_does_its_job(home, real_claude):
    readme = (ROOT / "README.md").read_text().replace("\\\n", "")
    command = re.search("^hydrad run .*", readme, re.MULTILINE)[0]
    file = str(real_claude.project / "test_ported.py")
    write = "Write", {"file_path": file, "content": "old"}
    edit = "Edit", {"file_path": file, "old_string": "old", "new_string": "new"}
    real_claude.api.script(main=[Step([write]), Step([edit]), Step([bash()]), Step(text="Ported.")])
    done = real_claude.run("sh", "-c", command.replace('-p "', '-p "RUN:main '))
    assert (done.returncode, done.stdout, real_claude.tools_run()) == (0, "Ported.\n", 1), (
        done.stderr
    )
    assert (real_claude.project / "test_ported.py").read_text() == "new"
    assert re.match(r"hydrad: port-tests: done, \$\d", done.stderr.splitlines()[-1])
