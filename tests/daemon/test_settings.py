"""Edited and bad settings: hydrad's, the registry and the client's own."""

import signal
import time

from tests.rig.home import eventually, put


def test_an_edited_registry_takes_effect_and_a_bad_one_keeps_the_last(daemon):
    _, events = daemon.start_session(80_000)
    put(daemon.registry, "models:\n- {id: claude-sonnet-4-6, context_window: 100k}")
    event = events.next()
    assert (event["to"], event["reason"], event["window_source"]) == (
        "emergency",
        "window",
        "config",
    )
    put(daemon.registry, "models:\n- {id: claude-sonnet-4-6, context_window: lots}")
    daemon.daemon.send_signal(signal.SIGHUP)
    assert "context_window" in eventually(lambda: daemon.health()["problems"])[0]
    assert daemon.session("s")["window"] == 100_000


def test_the_clients_own_settings_set_the_window(daemon):
    _, events = daemon.start_session(180_000, model="claude-opus-4-8")
    put(daemon.claude_settings, {"autoCompactWindow": 300_000})
    event = events.next()
    assert (event["pct"], event["window_source"]) == (60, "client")
    put(daemon.claude_settings, '{"autoCompactWindow": 30')
    time.sleep(1.5)  # half saved, through some upkeep
    assert daemon.session("s")["window"] == 300_000


def test_bad_settings_stop_start_up_with_file_field_and_fix(home):
    put(home.settings, "idle_timeout: soon")
    done = home.run("hydrad", "serve")
    assert done.returncode == 1
    assert done.stderr == (
        f"hydrad: {home.settings}: `idle_timeout`: 'soon' is not a duration, "
        "such as 90s, 30m or 1h30m\n"
    )
