"""One daemon at a time, and a clean exit."""

import signal
import time

import pytest


@pytest.mark.parametrize("differing", [{}, {"XDG_STATE_HOME": "other"}, {"HYDRAD_SOCKET": "other"}])
def test_a_second_daemon_is_refused(daemon, differing):
    env = {"HYDRAD_SOCKET": str(daemon.socket)} | {
        k: f"{daemon.path}/{v}" for k, v in differing.items()
    }
    done = daemon.run("hydrad", "serve", env=env)
    assert done.returncode == 1
    assert "already running" in done.stderr
    assert daemon.health()["pid"] == daemon.daemon.pid


def test_sigterm_exits_cleanly_with_subscribers_connected(daemon):
    _, events = daemon.start_session()
    daemon.connect().send(b'{"op":')
    assert daemon.stop() == 0
    assert events.lines.readline() == b""
    assert not daemon.socket.exists()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_further_signals_neither_hold_up_nor_spoil_the_exit(daemon, number):
    for sent in range(10_000):
        daemon.daemon.send_signal({300: signal.SIGTERM}.get(sent, number))
        if daemon.daemon.poll() is not None:
            break
        time.sleep(0.001)
    assert daemon.daemon.poll() == 0
