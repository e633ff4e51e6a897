"""`install` and `uninstall` keep what is the user's in a settings file."""

import json

import pytest

from tests.rig.home import BIN, put
from tests.rig.install import (
    HOOK,
    OWN,
    OWN_HOOK,
    calls,
    files,
    hydrad,
    move_hook,
    settings,
    status_line,
    units,
)


def test_a_dry_run_shows_the_lines_but_no_secret_and_changes_nothing(home):
    put(home.claude_settings, {"env": {"KEY": "sk-secret"}, **OWN})  # all on one line
    put(units(home) / "hydrad.service", "Environment=KEY=sk-secret\n")
    before = files(home)
    said = hydrad(home, "install", "--dry-run")
    assert f"+ {HOOK} statusline" in said
    assert f"+ ExecStart={BIN}/hydrad serve" in said
    assert "sk-secret" not in said
    assert files(home) == before
    hydrad(home, "install")
    put(home.claude_settings, settings(home) | {"model": "sonnet"})
    said = hydrad(home, "uninstall", "--dry-run")
    assert f"- hooks that call {HOOK}" in said
    assert "sk-secret" not in said


@pytest.mark.parametrize("text", [None, "", "{}", '{"model": "haiku"}'])
@pytest.mark.parametrize("commands", ["uninstall", "install uninstall"])
def test_the_only_copy_of_lost_settings_is_kept(home, text, commands):
    put(home.claude_settings, OWN)
    hydrad(home, "install")
    home.claude_settings.unlink()
    if text is not None:
        put(home.claude_settings, text)
    backup = home.claude_settings.with_suffix(".json.before-hydrad")
    for command in commands.split():
        assert f"{backup} is kept" in home.run("hydrad", command, check=True).stderr
        assert json.loads(backup.read_text()) == OWN


def test_a_status_line_that_was_edited_around_ours_is_not_called_gone(home):
    put(home.claude_settings, OWN)
    hydrad(home, "install")
    edited = settings(home)
    edited["statusLine"]["command"] += " | head -1"
    put(home.claude_settings, edited)
    done = home.run("hydrad", "uninstall", check=True)
    assert "status line" not in done.stdout
    assert "Take the call out by hand" in done.stderr
    assert settings(home) == OWN | {"statusLine": edited["statusLine"]}
    assert home.claude_settings.with_suffix(".json.before-hydrad").exists()


def test_the_portable_hook_is_ours_too(daemon):
    put(daemon.claude_settings, OWN)
    hydrad(daemon, "install")
    move_hook(daemon, f"{HOOK}-portable")
    hydrad(daemon, "doctor")
    hydrad(daemon, "uninstall")
    assert settings(daemon) == OWN


@pytest.mark.parametrize(
    "text", ['{"a": 1,}', "// mine\n{}", "[]", '{"a": NaN}', '{"hooks": []}', '{"statusLine": "x"}']
)
@pytest.mark.parametrize("command", ["install", "uninstall"])
def test_settings_that_do_not_parse_are_left_alone(home, command, text):
    put(home.claude_settings, text)
    before = files(home)
    done = home.run("hydrad", command)
    assert done.returncode == 1
    assert done.stderr.startswith(f"hydrad: {home.claude_settings}")
    assert files(home) == before


def test_a_symlink_its_mode_and_its_style_are_kept(home):
    text = '\ufeff{\r\n\t"é": "\\ud83d",\r\n\t"n": 123456789012345678901234567890\r\n}\r\n'
    target = put(home.path / "dotfiles/claude.json", text)
    target.chmod(0o640)
    (link := home.path / "config/settings.json").parent.mkdir()
    link.symlink_to(target)
    hydrad(home, "install", env={"CLAUDE_CONFIG_DIR": str(link.parent)})
    assert link.is_symlink()
    assert target.stat().st_mode & 0o777 == 0o640
    assert target.read_bytes().startswith(f'{text[:-5]},\r\n\t"hooks": {{\r\n\t\t"'.encode())


@pytest.mark.parametrize("text", [json.dumps(OWN), '{ "hooks": {"Stop": []} }', "{}", "", None])
def test_uninstall_puts_back_every_byte(home, text):
    if text is not None:
        put(home.claude_settings, text)
    hydrad(home, "install")
    hydrad(home, "uninstall")
    left = {path.name: path.read_text() for path in home.claude_settings.parent.iterdir()}
    assert left == ({} if text is None else {"settings.json": text})
    assert not list(units(home).iterdir())
    assert [call.split()[0] for call in calls(home)[-3:]] == ["stop", "disable", "daemon-reload"]
    assert hydrad(home, "uninstall") == "Nothing to change.\n"


def test_edits_made_since_survive(home):
    put(home.claude_settings, OWN)
    hydrad(home, "install")
    edited = settings(home) | {"model": "sonnet"}
    edited["hooks"]["Stop"].append(OWN_HOOK)
    edited["statusLine"]["command"] = edited["statusLine"]["command"].replace("mine", "new")
    put(home.claude_settings, edited)
    assert hydrad(home, "install") == "Nothing to change.\n"
    hydrad(home, "uninstall")
    assert settings(home) == {
        "model": "sonnet",
        "hooks": {"PreToolUse": [OWN_HOOK], "Stop": [OWN_HOOK]},
        "statusLine": json.loads(json.dumps(OWN["statusLine"]).replace("mine", "new")),
    }


@pytest.mark.parametrize("ours", [None, "#!/bin/sh\nread x < ~/fifo\n"], ids=["gone", "hung"])
def test_the_own_status_line_neither_needs_ours_nor_waits_for_it(home, ours):
    put(home.claude_settings, OWN)
    hydrad(home, "install")
    move_hook(home, stand_in := home.path / "hydrad-hook")
    if ours:
        home.run("mkfifo", "fifo")
        put(stand_in, ours).chmod(0o755)
    done = status_line(home)
    assert (done.returncode, done.stdout, done.stderr) == (0, "it's 1 {}\n", "")
    if ours:
        (home.path / "fifo").write_text("\n")
