"""The manual's table of agents, and the clients that the tests run, are what each package says."""

from hydrad.agents import AGENTS
from hydrad.agents.interface.launching import Launcher
from hydrad.sessions.coefficients import Coefficients
from tests.rig.home import ROOT
from tests.rig.profiles import PROFILES

GOVERNED = [agent for agent in AGENTS.values() if agent.launcher]


def cells(agent):
    support, launcher = agent.support, agent.launcher
    refused = ", ".join(f"`{flag}`" for flag in support.refuses)
    return [
        agent.title,
        f"`{agent.name}`",
        support.tested,
        launcher.floor.version,
        "General" if agent.forecaster.coefficients == Coefficients() else "Fitted",
        f"All but {refused}" if refused else "All",
        "No" if type(launcher).headless is Launcher.headless else "Yes",
        "Yes" if agent.installer else "No",
        support.hides,
    ]


def test_the_table_in_the_manual_is_true():
    table = (ROOT / "docs/reference/agents.md").read_text().split("---|\n")[1].split("\n\n")[0]
    assert table.splitlines() == [f"| {' | '.join(cells(agent))} |" for agent in GOVERNED]


def test_each_agent_has_a_profile_and_its_tested_version_is_the_one_installed():
    assert {agent.name for agent in GOVERNED} == PROFILES.keys()
    pins = (ROOT / "Makefile").read_text().split()
    for agent in GOVERNED:
        ending = f"@{agent.support.tested}"
        assert any(agent.name in pin and pin.endswith(ending) for pin in pins), agent.title
