"""A user's own settings, and a look at what `hydrad install` made of a home."""

import json

from tests.rig.home import BIN, put

HOOK = f"{BIN}/hydrad-hook"
OWN_HOOK = {"matcher": "Bash", "hooks": [{"type": "command", "command": "true"}]}
OWN = {
    "model": "opus",
    "hooks": {"PreToolUse": [OWN_HOOK]},
    "statusLine": {
        "type": "command",
        "command": "echo 'it'\\''s' $(wc -l) {} # mine",
        "padding": 1,
    },
}
PAYLOAD = {
    "session_id": "s",
    "model": {"id": "claude-sonnet-4-6"},
    "context_window": {"total_input_tokens": 124_000, "context_window_size": 200_000},
}


def hydrad(home, *argv, **options):
    done = home.run("hydrad", *argv, **options)
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return done.stdout


def settings(home):
    return json.loads(home.claude_settings.read_bytes())


def units(home):
    return home.path / ".config/systemd/user"


def calls(home):
    return (home.path / "calls").read_text().splitlines()


def files(home):
    return {p: (p.read_bytes(), p.stat().st_ino) for p in home.path.rglob("*") if p.is_file()}


def move_hook(home, to):
    put(home.claude_settings, home.claude_settings.read_text().replace(HOOK, str(to)))


def status_line(home):
    return home.run("sh", "-c", settings(home)["statusLine"]["command"], input=json.dumps(PAYLOAD))
