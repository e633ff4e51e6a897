"""tests/real/test_handoff.py has the rest."""

import pytest

from tests.rig.fakes import fake_client


@pytest.mark.parametrize("size", [1, 300_000, 5_000_000])
def test_the_first_session_gets_its_input_byte_for_byte(home, size):
    fake_client(home.path / "claude", '#!/bin/sh\n[ "$1" = -p ] && cat; exit 7')
    task = (b"\xff\0task\r\n" * size)[:size]
    command = "hydrad", "run", "--stop-at=70%", "--handoffs=1", "./claude", "-p"
    done = home.run(*command, input=task, text=False)
    assert (done.returncode, done.stdout == task) == (7, True), done.stderr
