"""From a real client's permission prompt to a message, and from there to its pane."""

import json
import time

from hydrad.ops.notify.timing import QUIET
from tests.rig.activity import becomes
from tests.rig.api import Step
from tests.rig.clients import bash
from tests.rig.home import eventually, put
from tests.rig.receivers import Desktop, Webhook, start_notify


def test_a_permission_prompt_is_told_once_and_jump_selects_its_pane(daemon, real_claude):
    real_claude.api.script(main=[Step([bash("touch confidential")])])
    real_claude.run("hydrad", "install", "--no-service", check=True)
    claude = "claude", "--model", "claude-sonnet-4-6", "--permission-mode", "default", "RUN:main"
    with Webhook() as hook, Desktop(daemon) as desktop:
        put(
            daemon.settings, {"notify": [{"to": to, "after": "1s"} for to in (hook.url, "desktop")]}
        )
        start_notify(daemon, desktop.env)
        with real_claude.terminal(*claude) as terminal:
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
    claude = "claude", "--permission-mode", "default", "RUN:main"
    with real_claude.terminal("hydrad", "run", "--", *claude) as terminal:
        terminal.shows("Do you want to proceed?")
        assert eventually(lambda: daemon.client.status()["sessions"])[0]["pane"] == "%0"
