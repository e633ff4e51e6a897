"""What is particular to the clients that take a script of ours: OpenCode and pi."""

import itertools
import json
import shutil
from contextlib import closing

import pytest

from tests.rig.api import Step
from tests.rig.clients import MARK, MODULES, Sandbox
from tests.rig.fakes import fake_client
from tests.rig.home import eventually, put

EXAMPLES = MODULES / "@earendil-works/pi-coding-agent/examples/extensions"


@pytest.fixture
def opencode(home):
    with closing(Sandbox(home, "opencode")) as sandbox:
        yield sandbox


@pytest.fixture
def pi(home):
    with closing(Sandbox(home, "pi")) as sandbox:
        yield sandbox


def governed(client, *flags, extra=(), env=None):
    return client.run("hydrad", "run", *flags, "--", *client.profile.command(), *extra, env=env)


def marks(client):
    return (Step([client.profile.shell(f"{MARK} # {n}")]) for n in itertools.count())


@pytest.mark.parametrize(
    ("extra", "env", "why"),
    [
        (["--pure"], {}, "--pure switches"),
        ([], {"OPENCODE_PURE": "1"}, "OPENCODE_PURE switches"),
        (["--attach=x"], {}, "outside this process tree"),
        ([], {"OPENCODE_DB": ":memory:"}, "nothing to count from"),
        ([], {"OPENCODE_CONFIG_CONTENT": "[]"}, "not a JSON object"),
    ],
)
def test_an_opencode_that_would_go_without_the_plugin_does_not_start(opencode, extra, env, why):
    done = governed(opencode, "--max-calls", 1, extra=extra, env=env)
    assert (done.returncode, why in done.stderr, opencode.api.ledger) == (125, True, [])


def test_a_plugin_that_opencode_skips_is_noticed_before_any_call(home, opencode):
    real = (wrapper := home.path / "bin/opencode").resolve()
    wrapper.unlink()
    put(wrapper, f'#!/bin/sh\nOPENCODE_PURE=1 exec {real} "$@"\n').chmod(0o755)
    done = governed(opencode, "--max-calls", 1)
    assert (done.returncode, opencode.api.ledger) == (125, [])
    assert "did not load hydrad's plugin" in done.stderr


def test_opencode_keeps_inline_settings_tells_its_window_and_hears_advice(home, opencode):
    limit = {"limit": {"context": 100_000, "output": 5000}}
    inline = {"provider": {"anthropic": {"models": {"claude-haiku-4-5": limit}}}}
    calls = "echo ${npm_config_fetch_retries-unset} > retries", "true"
    opencode.api.script(main=[Step([opencode.profile.shell(call)], 60_000) for call in calls])
    home.serve()
    done = governed(opencode, "--advise", env={"OPENCODE_CONFIG_CONTENT": json.dumps(inline)})
    assert done.returncode == 0, done.stderr
    assert "60,000 of 100,000 tokens" in opencode.api.prompts("main")[-1]
    assert home.events("mode")[-1]["compacts_at"] == 95_000
    assert (opencode.project / "retries").read_text() == "unset\n"


def test_opencode_fills_in_inline_settings_and_keeps_npms_retries_for_own_plugins(home, opencode):
    seen = opencode.project / "retries"
    own = 'import { writeFileSync } from "node:fs";\n'
    own += f'writeFileSync("{seen}", process.env.npm_config_fetch_retries ?? "unset");\n'
    put(home.path / ".config/opencode/plugins/own.js", own + "export const Own = async () => ({});")
    put(opencode.project / "tâche.txt", "someone")
    inline = '{"snapshot": {env:SNAPSHOT}, "username": "{file:tâche.txt}"}'
    done = governed(opencode, env={"OPENCODE_CONFIG_CONTENT": inline, "SNAPSHOT": "false"})
    assert (done.returncode, seen.read_text()) == (0, "unset"), done.stderr


@pytest.mark.parametrize(("settings", "retries"), [({}, "0"), ({"plugin": ["theirs"]}, "unset")])
def test_npms_retries_are_off_only_if_ours_is_the_only_plugin(home, settings, retries):
    put(home.path / ".config/opencode/opencode.json", settings)
    shows_retries = "#!/bin/sh\necho ${npm_config_fetch_retries-unset}\n"
    script = fake_client(home.path / "opencode", shows_retries)
    assert home.run("hydrad", "run", "--", script, "run", "go").stdout == f"{retries}\n"


def test_an_interactive_opencode_waits_for_a_permission_and_says_goodbye(home, opencode):
    put(home.path / ".config/opencode/opencode.json", {"permission": {"bash": "ask"}})
    shell = opencode.profile.shell
    opencode.api.script(main=[Step([("glob", {"pattern": "*"})]), Step([shell()], 21_000)])
    home.serve()
    opencode.run("hydrad", "install", "--no-service", check=True)

    def activities():
        return [event["to"] for event in home.events("activity")]

    command = "opencode", "-m", "anthropic/claude-haiku-4-5", "--prompt", "RUN:main"
    with opencode.terminal(*command) as terminal:
        eventually(lambda: "waiting" in activities(), timeout=90)
        terminal.shows("Permission")
        terminal.press("Enter")
        eventually(lambda: "ready" in activities())
        terminal.press("C-c")
        [ended] = eventually(lambda: home.events("ended"))
    assert (activities(), ended["reason"]) == (["working", "waiting", "working", "ready"], "exit")


def test_pi_tells_its_window_and_hears_advice_even_with_no_session_file(home, pi):
    """It gives an id that it lacks a window of a million, which no file would tell."""
    pi.api.script(main=[Step([pi.profile.shell()], 600_000)])
    done = governed(pi, "--advise", extra=["--no-session", "--model", "anthropic/homemade"])
    assert done.returncode == 0, done.stderr
    assert "600,000 of 1,000,000 tokens" in pi.api.prompts("main")[-1]
    assert not list(home.path.glob(".pi/agent/sessions/*/*"))


@pytest.mark.parametrize("limit", [("--max-calls", 4), ("--max-tokens", "90k")])
def test_a_pi_that_its_subagent_extension_starts_shares_the_budget(home, pi, limit):
    shutil.copytree(EXAMPLES / "subagent", home.path / ".pi/agent/extensions/subagent")
    worker = "---\nname: worker\ndescription: w\nmodel: anthropic/claude-haiku-4-5\n---\nWork."
    put(home.path / ".pi/agent/agents/worker.md", worker)
    delegate = Step([("subagent", {"agent": "worker", "task": "RUN:sub"})])
    pi.api.script(main=[delegate], sub=marks(pi))
    done = governed(pi, *limit)
    assert (done.returncode, pi.tools_run()) == (123, 3), done.stderr


def test_an_extension_of_pi_can_still_find_pis_script(home, pi):
    own = 'import { writeFileSync } from "node:fs";\n'
    own += 'export default () => writeFileSync("script", process.argv[1]);'
    put(home.path / ".pi/agent/extensions/own.js", own)
    assert governed(pi, "--max-calls", 1).returncode == 0
    assert (pi.project / "script").read_text() == str(home.path / "bin/pi")


def test_opencode_from_another_channel_is_held_to_a_budget(home, opencode):
    """The user's plugins load first, so this one hides the variable that stands for the channel."""
    hider = "export const Hide = async () => (delete process.env.OPENCODE_DB, {});"
    put(home.path / ".config/opencode/plugins/own.js", hider)
    real = (wrapper := home.path / "bin/opencode").resolve()
    wrapper.unlink()
    put(wrapper, f'#!/bin/sh\nOPENCODE_DB=opencode-local.db exec {real} "$@"\n').chmod(0o755)
    opencode.api.script(main=marks(opencode))
    done = governed(opencode, "--max-tokens", "50k")
    assert (done.returncode, opencode.tools_run()) == (123, 3), done.stderr


def test_pi_tells_a_reset_that_only_the_headers_state(home, pi):
    plan = "anthropic-ratelimit-unified"
    headers = {f"{plan}-status": "rejected", f"{plan}-reset": 1_893_456_000}
    put(home.path / ".pi/agent/settings.json", {"retry": {"baseDelayMs": 10}})
    refusal = Step(status=429, text="Too many requests", headers=headers)
    pi.api.script(main=[Step([pi.profile.shell()]), *[refusal] * 4])
    home.serve()
    governed(pi)
    last = home.events("activity")[-1]
    assert (last["to"], last["resets_at"]) == ("limited", "2030-01-01T00:00:00.000Z")


def test_opencodes_free_default_model_spends_nothing_of_a_cap(home, opencode):
    served = {"npm": "@ai-sdk/anthropic", "api": opencode.env["ANTHROPIC_BASE_URL"]}
    settings = {"provider": {"opencode": {"models": {"big-pickle": {"provider": served}}}}}
    put(home.path / ".config/opencode/opencode.json", settings)
    opencode.api.script(main=itertools.islice(marks(opencode), 3))
    command = "opencode", "run", "-m", "opencode/big-pickle", "RUN:main"
    done = opencode.run("hydrad", "run", "--max-cost", "0.01", "--", *command)
    assert (done.returncode, opencode.tools_run()) == (0, 3), done.stderr


def test_a_proxy_on_this_machine_does_not_pass_for_a_free_model(home, pi):
    """pi writes a cost of 0 for this model, which no list has."""
    models = home.path / ".pi/agent/models.json"
    proxy = json.loads(models.read_text())["providers"]["anthropic"]
    proxy |= {"api": "anthropic-messages", "apiKey": "dummy", "models": [{"id": "homemade"}]}
    put(models, {"providers": {"mine": proxy}})
    pi.api.script(main=itertools.islice(marks(pi), 3))
    healthy = governed(pi, "--max-cost", 2, extra=["--model", "mine/homemade"])
    assert (healthy.returncode, pi.tools_run()) == (0, 3), healthy.stderr
    pi.api.script(main=marks(pi))
    assert governed(pi, "--max-cost", 2, extra=["--model", "mine/homemade"]).returncode == 123
