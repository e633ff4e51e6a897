"""How the two are started and installed into, with scripts in place of the clients."""

import json

import pytest

from hydrad.agents import AGENTS
from hydrad.agents.gemini.launch import SYNTAX
from hydrad.errors import CannotGovern
from tests.rig.home import put

# Each leaves its arguments, and the files that its hooks are in.
CLIENTS = {
    "gemini": 'cp -RP "$GEMINI_CLI_HOME/.gemini" given',
    "qwen": 'cp "$QWEN_CODE_SYSTEM_DEFAULTS_PATH" given',
}


@pytest.fixture(autouse=True)
def clients(home):
    for name, keep in CLIENTS.items():
        script = f'[ "$1" = --version ] && exec echo "${{VERSION-9.0.0}}"\n{keep}; echo "$*" > ran'
        put(home.path / "bin" / name, f"#!/bin/sh\n{script}\n").chmod(0o755)
    home.env["PATH"] = f"{home.path}/bin:{home.env['PATH']}"


@pytest.mark.parametrize(
    ("words", "items"),
    [
        ("-ys go", [("y", []), ("sandbox", []), ("", ["go"])]),
        ("-e a b -p go on", [("extensions", ["a", "b"]), ("prompt", ["go"]), ("", ["on"])]),
        ("--no-sandbox --sessionId=a", [("sandbox", ["false"]), ("session-id", ["a"])]),
        ("--sandbox false -- -s", [("sandbox", ["false"]), ("", ["-s"])]),
    ],
)
def test_a_command_line_is_read_as_yargs_does(words, items):
    assert [(name, values) for name, values, _ in SYNTAX.parse(words.split())] == items


@pytest.mark.parametrize("name", CLIENTS)
def test_a_hand_off_keeps_the_users_flags_but_not_their_session(name):
    task = AGENTS[name].launcher.headless([name, "-r", "old", "-ym", "m", "-o", "json", "-p", "go"])
    assert (task.task, task.streams) == ("go", False)
    kept, long = [name, "-y", "--model=m", "--output-format=json"], "x" * 200_000
    assert task.afresh("-on")[:2] == ([*kept, "--prompt=-on"], "")
    assert task.afresh(long)[:2] == (kept, long)
    note = task.without_tools("s", "write").argv
    assert note[:5] == [name, "-y", "--model=m", "--resume=s", "--output-format=text"]
    with pytest.raises(CannotGovern, match="headless"):
        AGENTS[name].launcher.headless([name, "-i", "go"])


@pytest.mark.parametrize(
    ("words", "settings", "env", "cause"),
    [
        ("gemini -ys", "", {}, "--sandbox"),
        ("gemini", '{"hooksConfig": {"enabled": false}} // off', {}, "hooksConfig.enabled"),
        ("gemini", "", {"VERSION": "0.20.0"}, "upgrade it"),
        ("qwen --bare", "", {}, "--bare"),
        ("qwen", "", {"QWEN_CODE_SAFE_MODE": "1"}, "QWEN_CODE_SAFE_MODE"),
        ("qwen", '{"tools": {"executionSandbox": {"network": "open"}}}', {}, "executionSandbox"),
        ("qwen --no-chat-recording", "", {}, "--chat-recording"),
    ],
)
def test_a_client_that_could_not_be_held_is_not_started(home, words, settings, env, cause):
    put(home.path / f".{words.split()[0]}/settings.json", settings)
    done = home.run("hydrad", "run", "--max-tokens", "1M", "--", *words.split(), env=env)
    assert (done.returncode, (home.path / "ran").exists()) == (125, False)
    assert cause in done.stderr


def test_gemini_keeps_its_login_and_extensions_and_has_ours_once(home):
    own = home.path / ".gemini"
    put(own / "extensions/theirs/gemini-extension.json", {})
    put(own / "extensions/hydrad/hooks/hooks.json", "installed")
    home.run("hydrad", "run", "--max-calls", 1, "--", "gemini", "-e", "theirs", "-p", "go")
    given = home.path / "given"
    for name in "oauth_creds.json", "tmp", "extensions/theirs":
        assert (given / name).readlink() == own / name
    assert "--via run" in (given / "extensions/hydrad/hooks/hooks.json").read_text()
    assert (own / "extensions/hydrad/hooks/hooks.json").read_text() == "installed"
    assert (home.path / "ran").read_text() == "--extensions=hydrad -e theirs -p go\n"


def test_qwen_keeps_the_machines_defaults(home):
    defaults = {"model": {"name": "m"}, "hooks": {"Stop": [{"hooks": []}]}}
    env = {"QWEN_CODE_SYSTEM_DEFAULTS_PATH": str(put(home.path / "defaults.json", defaults))}
    home.run("hydrad", "run", "--max-calls", 1, "--", "qwen", "go", env=env)
    given = json.loads((home.path / "given").read_text())
    assert (given["model"], given["hooks"]["Stop"][0]) == (defaults["model"], {"hooks": []})
    assert "--via run" in given["hooks"]["Stop"][1]["hooks"][0]["command"]


@pytest.mark.parametrize("name", CLIENTS)
def test_an_installed_hook_whose_program_is_gone_says_nothing(home, name):
    assert home.run("hydrad", "install", "--no-service").returncode == 0
    file = home.path / f".{name}/extensions/hydrad/hooks/hooks.json"
    assert f"ok {file}" in " ".join(
        home.run("hydrad", "doctor").stdout.replace("hooks ", "").split()
    )
    [[handler]] = [
        group["hooks"] for group in json.loads(file.read_text())["hooks"]["SessionStart"]
    ]
    done = home.run("bash", "-c", handler["command"].replace("hydrad-hook", "gone"))
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert home.run("hydrad", "uninstall").returncode == 0
    assert list((home.path / f".{name}").iterdir()) == []
