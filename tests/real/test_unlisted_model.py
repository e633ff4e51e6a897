"""A cap in dollars on a model that no list has, with each real client."""

import itertools
import json
from contextlib import closing

import pytest

from tests.rig.api import Step
from tests.rig.clients import MARK, Sandbox
from tests.rig.profiles import PROFILES
from tests.rig.profiles.profile import merge_into
from tests.rig.quick import quick_only

MODEL = "zephyrine-9"  # of no known family, so it is charged as the dearest flagship
CONTEXT = 20_000


@pytest.fixture(params=quick_only(PROFILES, "claude-code", "codex", "pi"))
def client(request, home):
    with closing(Sandbox(home, request.param)) as sandbox:
        yield sandbox


def command_for_the_model(client, prompt):
    """Set the client up as its user would for a model that it does not know."""
    home, agent, argv = client.home.path, client.profile.agent, client.profile.command(prompt)
    if agent == "codex":
        return [*argv, "-m", MODEL]
    if agent in ("copilot", "qwen"):
        client.env["COPILOT_MODEL" if agent == "copilot" else "OPENAI_MODEL"] = MODEL
        return argv
    if agent == "opencode":
        declared = {"provider": {"anthropic": {"models": {MODEL: {}}}}}
        merge_into(home / ".config/opencode/opencode.json", declared)
    if agent == "pi":
        providers = json.loads((path := home / ".pi/agent/models.json").read_text())["providers"]
        providers["anthropic"] |= {"api": "anthropic-messages", "models": [{"id": MODEL}]}
        merge_into(path, {"providers": providers})
    at = argv.index("-m" if "-m" in argv else "--model") + 1
    provider, slash, _ = argv[at].rpartition("/")
    return [*argv[:at], provider + slash + MODEL, *argv[at + 1 :]]


def capped(client, script):
    """Return the report of a run under `--max-cost 2`."""
    report, command = client.home.path / script, command_for_the_model(client, f"RUN:{script}")
    flags = "--max-cost", 2, "--report", report
    print(client.run("hydrad", "run", *flags, "--", *command, timeout=240).stderr)
    return json.loads(report.read_text())


def test_a_healthy_run_finishes_under_the_cap_and_a_runaway_is_stopped(client):
    def steps(used):
        for number in itertools.count():
            call = client.profile.shell(f"{MARK} # {number}")
            yield Step([call], used + number, hits_cache=False)

    answer = Step(used=CONTEXT + 3, hits_cache=False)
    three_steps = [*itertools.islice(steps(CONTEXT), 3), answer]
    client.api.script(healthy=three_steps, runaway=steps(3 * CONTEXT))

    healthy = capped(client, "healthy")
    assert (healthy["status"], (client.project / "marks").read_text()) == (0, "x\n" * 3)
    assert {answer.model for answer in client.api.ledger if answer.kind == "step"} == {MODEL}
    assert 0 < healthy["counters"]["cost"] < 1
    assert healthy["unpriced"] >= 4 * CONTEXT

    stopped = capped(client, "runaway")
    assert (stopped["status"], stopped["exceeded"]) == (123, "cost")
    assert 2 <= stopped["counters"]["cost"] < 2.5
