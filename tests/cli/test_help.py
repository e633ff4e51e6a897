"""Help, the version and shell completion."""

import shlex
import sys
from importlib.metadata import version

import click
import pytest

from hydrad.cli import COMMANDS, main
from tests.rig.home import ROOT

HEAVY = "rich", "anyio", "prometheus_client", "nats"
WITHOUT = (
    f"import sys; sys.modules.update(dict.fromkeys({HEAVY})); from hydrad.cli import main; main()"
)


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_an_example_whose_options_exist(home, name):
    examples = home.run("hydrad", name, "--help").stdout.partition("Example")[2]
    lines = examples.partition("Options:")[0].splitlines()
    words = shlex.split(next(line for line in lines if f"hydrad {name}" in line))
    words = words[words.index(name) + 1 :]
    ours = words[: next((i for i, word in enumerate(words) if word in ("|", "&&", "--")), None)]
    known = {o for param in main.get_command(click.Context(main), name).params for o in param.opts}
    assert {word for word in ours if word.startswith("--")} <= known


@pytest.mark.parametrize("name", COMMANDS)
def test_help_fits_80_columns(home, name):
    shown = home.run("hydrad", name, "--help", env={"COLUMNS": "80"}).stdout
    assert [line for line in shown.splitlines() if len(line) > 80] == []


def test_help_needs_no_extra_and_nothing_slow_to_import(home):
    done = home.run(sys.executable, "-c", WITHOUT, "--help")
    assert all(f"\n  {name} " in done.stdout for name in COMMANDS), done.stderr


def test_a_missing_extra_says_how_to_get_it(home):
    done = home.run(sys.executable, "-c", WITHOUT, "metrics")
    assert done.returncode == 1
    assert "pipx install --force '.[metrics,fleet,notify]'" in done.stderr


def test_version(home):
    assert home.run("hydrad", "--version").stdout == f"hydrad {version('hydrad')}\n"


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("un", "uninstall"), ("install --d", "--dry-run"), ("watch --mode cr", "critical")],
)
def test_bash_completes(home, typed, offered):
    script = f"""eval "$(_HYDRAD_COMPLETE=bash_source hydrad)"
        COMP_WORDS=(hydrad {typed}) COMP_CWORD={len(typed.split())}
        _hydrad_completion hydrad; echo "${{COMPREPLY[@]}}" """
    assert home.run("bash", "-c", script).stdout.split() == [offered]


def test_help_groups_the_commands_by_what_people_want_to_do(home):
    shown = home.run("hydrad", "--help").stdout
    assert "\nSee what it costs:\n  spend " in shown
    assert "..." not in shown.partition("Options:")[2]
    assert sorted(COMMANDS) == sorted(x.stem for x in ROOT.glob("hydrad/cli/commands/[a-z]*.py"))


def test_runs_and_reports_do_not_import_asyncio(home):
    """Importing it would add a seventh to their start."""
    modules = "hydrad.supervisor.front, hydrad.history.filling.alone, hydrad.cli.replaying"
    done = home.run(sys.executable, "-c", f"import sys, {modules}; print('asyncio' in sys.modules)")
    assert done.stdout == "False\n", done.stderr
