"""The only `systemctl` that these tests can reach is a fake."""

import pytest

from tests.rig.home import put

SYSTEMCTL = """#!/bin/sh
shift
case $1 in
  show-environment) exec test ! -e ~/no-bus ;;
  show) exec echo "'$HOME/${MANAGERS_CONFIG-.config}/systemd/user.control' /etc/systemd/user" ;;
  is-enabled) exec test -e ~/enabled ;;
  is-active) exec test -e ~/active ;;
  enable) test -e ~/broken && { echo Job failed. >&2; exit 1; }; touch ~/enabled ~/active ;;
esac
echo "$*" >> ~/calls
"""


@pytest.fixture(autouse=True)
def fake_systemctl(home):
    put(home.path / "fake/systemctl", SYSTEMCTL).chmod(0o755)
    home.env["PATH"] = f"{home.path}/fake:{home.env['PATH']}"
