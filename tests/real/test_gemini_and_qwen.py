"""What is hard about these two, on the real clients: beyond the conformance suite."""

import itertools
import shlex
from contextlib import closing

import pytest

from tests.real.test_conformance import forever, governed
from tests.rig.api import Step
from tests.rig.clients import Sandbox, binary
from tests.rig.home import put
from tests.rig.profiles.profile import hooks, merge_into

# Holds a Node program up for longer than it waits for its input, just as it begins to wait.
STALL = """
process.stdin.on("newListener", (event) => {
  const stall = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1200);
  if (event === "readable") setImmediate(stall);
});
"""


@pytest.fixture(params=["gemini", "qwen", "qwen-oldest"])
def client(request, home):
    with closing(Sandbox(home, request.param)) as sandbox:
        yield sandbox


@pytest.fixture
def gemini(home):
    with closing(Sandbox(home, "gemini")) as sandbox:
        yield sandbox


def test_gemini_has_its_own_home_in_a_run(home, gemini):
    settings, marks = home.path / ".gemini/settings.json", gemini.project / "theirs"
    merge_into(settings, {"context": {"includeDirectories": ["~/lib"]}})
    shared = put(home.path / "lib/a.txt", "SHARED-TEXT")
    put(home.path / "theirs/gemini-extension.json", {"name": "theirs", "version": "1.0.0"})
    put(home.path / "theirs/hooks/hooks.json", hooks("BeforeTool", f"touch {marks}"))
    gemini.env["NODE_OPTIONS"] = "--no-warnings"
    shows_options = gemini.profile.shell("echo $NODE_OPTIONS > options")
    gemini.api.script(main=[Step([("read_file", {"file_path": str(shared)}), shows_options])])
    script = "gemini extensions install --consent ~/theirs && gemini mcp add -s user saved true && "
    script += shlex.join(gemini.profile.command())
    done = gemini.run("hydrad", "run", "--max-calls", 5, "--", "sh", "-c", script)
    assert (done.returncode, "2/5 calls" in done.stderr) == (0, True), done.stderr
    assert "SHARED-TEXT" in gemini.api.prompts("main")[-1]
    assert '"saved"' in settings.read_text()
    assert (home.path / ".gemini/extensions/theirs/gemini-extension.json").exists()
    assert not list(home.path.glob(".gemini/extensions/hydrad*"))
    assert marks.exists()
    assert (gemini.project / "options").read_text() == "--no-warnings\n"


@pytest.mark.long
def test_a_gemini_that_lists_its_extensions_in_another_way_ends_the_run(home, gemini):
    change = 'const fs = require("fs"), { readdir } = fs.promises;\n'
    change += 'Object.defineProperty(fs.promises, "readdir", { get: () => readdir, set() {} });'
    (home.path / ".gemini/extensions").mkdir()
    gemini.env["NODE_OPTIONS"] = f"--require={put(home.path / 'change.cjs', change)}"
    gemini.api.script(main=forever(gemini))
    assert governed(gemini, "--max-calls", 1)["status"] == 125


@pytest.mark.long
def test_a_client_that_stalls_as_it_waits_for_its_input_still_gets_it(home, client):
    profile, api, full = client.profile, client.api, client.profile.compacts_at - 2000
    client.env["NODE_OPTIONS"] = f"--require={put(home.path / 'stall.cjs', STALL)}"
    client.run(*profile.command(), input="the input")
    assert "the input" not in api.prompts("main").pop()  # so the stall is enough to lose it

    api.requests.clear()
    shows_options = profile.shell("echo $NODE_OPTIONS > options")
    api.script(main=[Step([shows_options], full), Step()], note=[Step(text="a note", used=full)])
    report = governed(client, "--stop-at", "warning", "--handoffs", 1, input="the input")
    assert (report["status"], report["handoffs"]) == (0, 1)
    first, second = api.prompts("main")
    assert ("the input" in first, "the input" in second, "a note" in second) == (True, True, True)
    assert "prompt_on_stdin" not in (client.project / "options").read_text()


@pytest.mark.long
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


@pytest.mark.long
def test_gemini_is_held_when_a_package_runner_starts_it(home, gemini):
    put(home.path / "bin/npx", f'#!/bin/sh\nshift; {binary("gemini")} "$@"\n').chmod(0o755)
    gemini.api.script(main=forever(gemini))
    command = "npx", "@google/gemini-cli@latest", *gemini.profile.command()[1:]
    done = gemini.run("hydrad", "run", "--max-calls", 2, "--", *command, timeout=200)
    assert (done.returncode, gemini.tools_run()) == (123, 2), done.stderr


@pytest.mark.long
def test_a_script_that_starts_it_by_name_and_then_by_path_has_one_budget(client):
    profile = client.profile
    client.api.script(main=itertools.chain([Step([profile.shell()]), Step()], forever(client)))
    name, *words = profile.command()
    script = f"{shlex.join([name, *words])}; {shlex.join([str(binary(name)), *words])}"
    done = client.run("hydrad", "run", "--max-calls", 3, "--", "sh", "-c", script, timeout=200)
    expected = (125, 1) if name == "gemini" else (123, 3)  # its hooks come only from the shim
    assert (done.returncode, client.tools_run()) == expected, done.stderr
