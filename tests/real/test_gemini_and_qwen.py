"""What is hard about these two, on the real clients: beyond the conformance suite."""

import itertools
import shlex
from contextlib import closing

import pytest

from tests.real.test_conformance import forever, governed
from tests.rig.api import Step
from tests.rig.clients import Sandbox, binary

pytestmark = pytest.mark.long


@pytest.fixture(params=["gemini", "qwen", "qwen-oldest"])
def client(request, home):
    with closing(Sandbox(home, request.param)) as sandbox:
        yield sandbox


def test_all_is_counted_once_with_installed_hooks_and_twin_subagents_in_github_actions(client):
    profile, client.env["GITHUB_SHA"] = client.profile, "1"
    assert client.run("hydrad", "install", "--no-service").returncode == 0
    shell = profile.shell()

    def sub():
        return [Step([shell, shell]), Step([shell]), Step(profile.report_back())]

    both = profile.delegate("one") + profile.delegate("two")
    main = [Step([shell, shell, ("unknown", {})]), Step(both), Step([shell]), Step()]
    client.api.script(main=main, one=sub(), two=sub())
    report = governed(client, "--max-calls", 100)
    counted = [report["counters"][name] for name in ("steps", "capability_calls", "tokens")]
    assert counted == [7, 12, sum(client.api.served(*profile.on_disk).values())]
    assert (report["status"], client.tools_run()) == (0, 9)


def test_a_script_that_starts_it_by_name_and_then_by_path_has_one_budget(client):
    for folder in "tmp", "history":
        (client.home.path / ".gemini" / folder).mkdir(parents=True)
    profile = client.profile
    client.api.script(main=itertools.chain([Step([profile.shell()]), Step()], forever(client)))
    name, *words = profile.command()
    script = f"{shlex.join([name, *words])}; {shlex.join([str(binary(name)), *words])}"
    done = client.run("hydrad", "run", "--max-calls", 3, "--", "sh", "-c", script, timeout=200)
    assert (done.returncode, client.tools_run()) == (123, 3), done.stderr
