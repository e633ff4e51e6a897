"""Which of a client's commands may call a model, and which are certain to."""

import shlex

import pytest

from hydrad.agents.recognition import LAUNCHERS, agent_named
from tests.rig.profiles import PROFILES


def launcher_of(argv):
    return LAUNCHERS[agent_named(argv[0])]


@pytest.mark.parametrize("flag", ["--help", "-h", "--version"])
@pytest.mark.parametrize("agent", PROFILES)
def test_help_anywhere_turns_a_task_into_a_chore(agent, flag):
    task = PROFILES[agent].command()
    launcher = launcher_of(task)
    assert launcher.has_task(task)
    for argv in [task[0], flag, *task[1:]], [*task, flag]:
        assert (launcher.does_work(argv), launcher.has_task(argv)) == (False, False)


@pytest.mark.parametrize(
    "command",
    [
        "claude --bare plugin list",
        "claude --debug-file log mcp list",
        "codex -c a=b plugin list",
        "codex exec help",
        "copilot version",
        "copilot init --help",
        "gemini --debug extensions list",
        "gemini -m pro --list-models",
        "opencode --print-logs agent list",
        "pi list",
        "pi --offline --list-models",
        "qwen sessions list",
    ],
)
def test_a_chore_is_known_after_other_options_too(command):
    argv = command.split()
    assert not launcher_of(argv).does_work(argv)


@pytest.mark.parametrize(
    "command",
    [
        "claude -p update",
        "claude -p 'explain --help'",
        "claude --system-prompt --help -p go",
        "codex exec -- --help",
        "codex exec login",
        "codex --profile help",
        "copilot -p --version",
        "copilot init",
        "gemini -p hooks",
        "opencode run models",
        "opencode agent create",
        "pi --model m list",
        "qwen --help=false -p go",
    ],
)
def test_a_task_that_is_spelt_like_a_chore_is_still_work(command):
    argv = shlex.split(command)
    assert launcher_of(argv).does_work(argv)


@pytest.mark.parametrize("program", [profile.program for profile in PROFILES.values()])
def test_a_subcommand_from_a_later_release_is_not_taken_for_a_task(program):
    assert not launcher_of([program]).has_task([program, "frobnicate"])
