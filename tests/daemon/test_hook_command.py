"""`hydrad-hook` stays out of the way of an agent that has no budget."""

import json
import signal

import pytest

from tests.rig.hooks import payload


@pytest.mark.parametrize("trouble", ["down", "hung", "garbage", "huge"])
def test_an_agent_with_no_budget_is_never_blocked(daemon, trouble):
    sent = json.dumps(
        payload(daemon, "PreToolUse", tool_input="x" * (trouble == "huge") * (65 << 20))
    )
    if trouble in ("down", "hung"):
        daemon.daemon.send_signal(signal.SIGKILL if trouble == "down" else signal.SIGSTOP)
    done = daemon.run("hydrad-hook", input="{oops" if trouble == "garbage" else sent)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_a_usage_error_is_not_the_blocking_status_2(home):
    assert home.run("hydrad-hook", "--oops").returncode == 1


def test_the_hook_imports_almost_nothing(home):
    def imported(*argv):
        report = home.run(*argv, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
        return {line.rpartition("|")[2].strip() for line in report.splitlines()}

    assert imported("hydrad-hook") - imported("python", "-c", "") == {
        "_socket",
        "hydrad",
        "hydrad.hook",
    }
