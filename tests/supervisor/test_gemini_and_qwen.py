"""How the two are started and installed into, with scripts in place of the clients."""

import json

import pytest

from hydrad.agents import AGENTS
from hydrad.agents.gemini.launch import SYNTAX
from hydrad.errors import CannotGovern
from tests.rig.fakes import fake_client
from tests.rig.home import put

# Each leaves its arguments, and the files that its hooks are in.
CLIENTS = {
    "gemini": 'cp "$HYDRAD_GEMINI_EXTENSION/hooks/hooks.json" given',
    "qwen": 'cp "$QWEN_CODE_SYSTEM_DEFAULTS_PATH" given',
}


@pytest.fixture(autouse=True)
def clients(home):
    for name, keep in CLIENTS.items():
        script = f'[ "$1" = --version ] && exec echo "${{VERSION-9.0.0}}"\n{keep}; echo "$*" > ran'
        script += '; echo "$NODE_OPTIONS" > node'
        fake_client(home.path / "bin" / name, f"#!/bin/sh\n{script}\n")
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
    kept = [name, "-y", "--model=m", "--output-format=json"]
    assert task.afresh("-on")[:2] == (kept, "-on")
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


@pytest.mark.parametrize(
    ("name", "files", "env", "cause"),
    [
        ("gemini", {"work/app/.env": "GEMINI_SANDBOX=docker"}, {}, "SANDBOX in ~/work/app/.env"),
        ("gemini", {"work/.gemini/.env": "export GEMINI_SANDBOX='1' # on"}, {}, "~/work/.gemini"),
        ("gemini", {".gemini/.env": "\ufeffGEMINI_SANDBOX: true\r\n"}, {}, "~/.gemini/.env"),
        ("gemini", {".env": "GEMINI_SANDBOX=1", "work/.env": "A=1"}, {}, None),
        ("gemini", {".env": "GEMINI_SANDBOX=1"}, {"GEMINI_SANDBOX": "false"}, None),
        ("gemini", {".env": "# GEMINI_SANDBOX=1\nGEMINI_SANDBOX=false# off"}, {}, None),
        ("gemini", {".env": "SANDBOX=1"}, {"GEMINI_SANDBOX": "1"}, "GEMINI_SANDBOX moves"),
        (
            "gemini",
            {
                "work/.env": "GEMINI_SANDBOX=1",
                ".gemini/settings.json": {"advanced": {"ignoreLocalEnv": True}},
            },
            {},
            None,
        ),
        (
            "gemini",
            {
                "work/.env": "GEMINI_SANDBOX=1",
                ".gemini/settings.json": {"advanced": {"excludedEnvVars": ["GEMINI_SANDBOX"]}},
            },
            {},
            None,
        ),
        ("qwen", {".env": "QWEN_SANDBOX=1", "work/.env": "SANDBOX=1"}, {}, "SANDBOX in ~/.env"),
        ("qwen", {"work/.env": "QWEN_SANDBOX=1"}, {}, None),
        ("qwen", {"work/.qwen/.env": "QWEN_CODE_SIMPLE=1"}, {"QWEN_CODE_SIMPLE": ""}, "~/work/"),
        ("qwen", {".qwen/settings.json": {"env": {"QWEN_CODE_SAFE_MODE": "1"}}}, {}, "setting env"),
        (
            "qwen",
            {".env": "QWEN_HOME=~/moved", "moved/settings.json": {"disableAllHooks": True}},
            {},
            "disableAllHooks",
        ),
    ],
)
def test_a_switch_counts_in_the_files_that_the_client_loads(home, name, files, env, cause):
    """`cause` is None where the client would not take the variable from that file."""
    (folder := home.path / "work/app").mkdir(parents=True)
    for path, content in files.items():
        put(home.path / path, content)
    done = home.run("hydrad", "run", "--max-calls", 1, "--", name, env=env, cwd=folder)
    assert (folder / "ran").exists() == (cause is None), done.stderr
    if cause:
        assert done.returncode == 125
        assert cause in done.stderr.replace(str(home.path), "~")


def test_gemini_keeps_its_extensions_and_the_users_node_options(home):
    command = "gemini", "-e", "theirs", "-p", "go"
    home.run("hydrad", "run", "--max-calls", 1, "--", *command, env={"NODE_OPTIONS": "--theirs"})
    assert "--via run" in (home.path / "given").read_text()
    assert (home.path / "node").read_text().startswith('--theirs --require="')
    assert (home.path / "ran").read_text() == "--extensions=hydrad-run -e theirs -p go\n"
    assert not (home.path / ".gemini").exists()


def test_no_other_program_gets_node_options_from_a_run(home):
    (home.path / ".gemini/tmp").mkdir(parents=True)
    script = "gemini; echo ${NODE_OPTIONS-unset}"
    assert home.run("hydrad", "run", "--max-calls", 1, "sh", "-c", script).stdout == "unset\n"
    assert "add_extension.cjs" in (home.path / "node").read_text()
    home.serve()
    orchestrator = "from hydrad.client import Client\nwith Client().run() as run: print(*run.env)"
    names = home.run("python", "-c", orchestrator).stdout.split()
    assert ("HYDRAD_RUN" in names, "NODE_OPTIONS" in names) == (True, False)


def test_qwens_other_renderer_gets_no_node_options(home):
    (home.path / ".gemini/tmp").mkdir(parents=True)
    home.run("hydrad", "run", "--", "qwen", env={"QWEN_TUI_RENDERER": "opentui"})
    assert (home.path / "node").read_text() == "\n"


def test_defaults_that_qwen_would_refuse_are_not_hidden_from_it(home):
    env = {"QWEN_CODE_SYSTEM_DEFAULTS_PATH": str(broken := put(home.path / "defaults.json", "{"))}
    done = home.run("hydrad", "run", "--max-calls", 1, "--", "qwen", "go", env=env)
    assert (done.returncode, (home.path / "ran").exists()) == (125, False)
    assert f"{broken} cannot be read" in done.stderr


@pytest.mark.parametrize("is_in_a_file", [False, True])
def test_qwen_keeps_the_machines_defaults(home, is_in_a_file):
    defaults = {"model": {"name": "m"}, "hooks": {"Stop": [{"hooks": []}]}}
    env = {"QWEN_CODE_SYSTEM_DEFAULTS_PATH": str(put(home.path / "defaults.json", defaults))}
    if is_in_a_file:
        put(home.path / ".qwen/.env", "=".join(env.popitem()))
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
