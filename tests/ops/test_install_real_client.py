"""The real Claude Code, with what `install` wrote."""

import pytest

from tests.rig.api import Step
from tests.rig.clients import bash, claude
from tests.rig.home import BIN, eventually, put
from tests.rig.install import hydrad, move_hook, settings


def test_installed_hooks_hold_the_real_client_to_a_budget(daemon, real_claude):
    hydrad(daemon, "install")
    run = daemon.client.run_start(max_capability_calls=2)["run"]
    real_claude.api.script(main=[Step([bash()])] * 5)
    real_claude.run(*claude(), env={"HYDRAD_RUN": run})
    assert real_claude.tools_run() == 2
    assert daemon.client.run_end(run)["exceeded"] == "capability_calls"


@pytest.mark.parametrize(
    "remains",
    [None, "#!/gone/python\n", f"#!{BIN}/python -S\nimport hydrad.hook\n"],
    ids=["nothing", "no interpreter", "no package"],
)
def test_removing_the_package_blocks_no_tool(home, real_claude, remains):
    hydrad(home, "install")
    move_hook(home, home.path / "hydrad-hook")
    if remains:
        put(home.path / "hydrad-hook", remains).chmod(0o755)
    real_claude.api.script(main=[Step([bash()])] * 3)
    assert real_claude.run(*claude()).returncode == 0
    assert real_claude.tools_run() == 3


def test_the_real_client_shows_the_own_status_line_and_feeds_ours(daemon, real_claude):
    put(daemon.claude_settings, {"statusLine": {"type": "command", "command": "echo my own line"}})
    hydrad(daemon, "install")
    # With no hooks, only the status line can tell the daemon that the client knows its window.
    put(daemon.claude_settings, {"statusLine": settings(daemon)["statusLine"]})
    real_claude.api.script(main=[Step(used=124_000)])
    argv = "claude", "RUN:main", "--model", "claude-sonnet-4-6"
    with real_claude.terminal(*argv) as terminal:
        terminal.shows("my own line", "done")
        sessions = lambda: daemon.client.status()["sessions"]  # noqa: E731
        eventually(lambda: [(s["pct"], s["window_source"]) for s in sessions()] == [(62, "client")])
        terminal.press("/exit", "Enter")
        terminal.shows("speed")  # `stty`, which follows the command
