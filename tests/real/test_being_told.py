"""From a real client's permission prompt to a message, and from there to its pane."""

import json
import time

import pytest

from hydrad.ops.notify.timing import QUIET
from tests.real.test_standing_codex import install, interactive, shared_codex
from tests.rig.activity import becomes
from tests.rig.api import Step
from tests.rig.clients import bash, claude
from tests.rig.home import eventually, put
from tests.rig.receivers import Desktop, Webhook, start_notify


def test_a_permission_prompt_is_told_once_and_jump_selects_its_pane(daemon, real_claude):
    real_claude.api.script(main=[Step([bash("touch confidential")])])
    real_claude.run("hydrad", "install", "--no-service", check=True)
    command = "claude", "--model", "claude-sonnet-4-6", "--permission-mode", "default", "RUN:main"
    with Webhook() as hook, Desktop(daemon) as desktop:
        put(
            daemon.settings, {"notify": [{"to": to, "after": "1s"} for to in (hook.url, "desktop")]}
        )
        start_notify(daemon, desktop.env)
        with real_claude.terminal(*command) as terminal:
            terminal.shows("Do you want to proceed?")
            terminal.tmux("new-window", "cat")
            eventually(lambda: hook.messages and desktop.messages)
            [session] = daemon.client.status()["sessions"]
            assert session["pid"] in [process.pid for process in daemon.processes("claude")]
            assert "Do you want" not in terminal.screen()

            daemon.run("hydrad", "jump", check=True)
            assert "Do you want to proceed?" in terminal.screen()
            terminal.press_until("Enter", (real_claude.project / "confidential").exists)
            becomes(daemon, session["session"], "ready")
            time.sleep(QUIET + 1.5)  # in which a second message would come
    [message] = hook.messages
    assert desktop.messages == [[message["title"], message["message"]]]
    assert message["title"] == "project: claude-code is waiting for you"
    assert f"(${session['spend']['usd']:.2f}, hydrad jump " in message["message"]
    assert "confidential" not in json.dumps(message)


def test_a_client_under_a_run_has_its_pane(daemon, real_claude):
    real_claude.api.script(main=[Step([bash("touch file")])])
    command = "claude", "--permission-mode", "default", "RUN:main"
    with real_claude.terminal("hydrad", "run", "--", *command) as terminal:
        terminal.shows("Do you want to proceed?")
        assert eventually(lambda: daemon.client.status()["sessions"])[0]["pane"] == "%0"


@pytest.mark.long
@pytest.mark.parametrize("is_shared", [True, False])
def test_codex_has_a_pane_only_outside_its_shared_server(home, real_codex, is_shared):
    install(real_codex)
    real_codex.api.script(main=[Step([])])
    with shared_codex(real_codex) if is_shared else interactive(real_codex) as console:
        console.terminal.enter("RUN:main", until=lambda: real_codex.api.ledger)
        [session] = eventually(lambda: home.client.status()["sessions"])
        place = session["pid"] is not None, session["pane"]
        assert place == ((False, None) if is_shared else (True, "%0"))


@pytest.mark.long
def test_a_run_that_waits_out_a_usage_limit_alarms_nobody(daemon, real_claude):
    profile = real_claude.profile
    real_claude.api.script(main=[Step([bash()]), *[profile.limit(int(time.time()) + 7200)] * 20])
    with Webhook() as hook:
        put(daemon.settings, {"notify": [{"to": hook.url, "after": "3s"}]})
        start_notify(daemon)
        real_claude.spawn("hydrad", "run", "--max-wait", "8h", *claude(), env=profile.on_a_plan)
        eventually(lambda: daemon.events("run_paused"), timeout=60)
        time.sleep(QUIET + 5)
    assert hook.messages == []
