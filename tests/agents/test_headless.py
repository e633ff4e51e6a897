"""Taking a headless command apart."""

import json
import shlex

import pytest

from hydrad.agents.recognition import LAUNCHERS, agent_named
from hydrad.errors import CannotGovern
from tests.rig.home import put


def headless(command):
    argv = shlex.split(command)
    return LAUNCHERS[agent_named(argv[0])].headless(argv)


@pytest.mark.parametrize(
    ("command", "task", "afresh"),
    [
        ("claude -p go --allowedTools Bash Edit", "go", "claude -p --allowedTools Bash Edit"),
        ("claude --allowedTools Bash Edit -p", "", "claude --allowedTools Bash Edit -p"),
        ("claude --add-dir=a go -p", "go", "claude --add-dir=a -p"),
        ("claude -pc go --model m", "go", "claude -p --model m"),
        ("claude -r old --fork-session --session-id new -p go", "go", "claude -p"),
        ("claude -p --resume=old -- --go", "--go", "claude -p"),
        ("claude -p --system-prompt -c go", "go", "claude -p --system-prompt -c"),
        ("codex -m m exec -s s go --json", "go", "codex --model=m exec --sandbox=s --json -- -"),
        ("codex e -o out -", "", "codex exec --output-last-message=out -- -"),
        ("codex exec resume old go -m m", "go", "codex exec --model=m -- -"),
        ("codex exec resume --last go", "go", "codex exec -- -"),
        ("codex exec fork old", "", "codex exec -- -"),
        ("codex exec -i a b -- go", "go", "codex exec --image=a --image=b -- -"),
    ],
)
def test_a_fresh_session_keeps_the_flags_but_none_that_resumes(command, task, afresh):
    parts = headless(command)
    assert parts.task == task
    assert parts.afresh("prompt")[:2] == (afresh.split(), "prompt")


@pytest.mark.parametrize(
    ("command", "resumed"),
    [
        ("claude -p go --session-id a -n n --file f:x", "claude -p -n n --resume=s"),
        ("claude -p go -r old --fork-session --tools Bash", "claude -p --tools Bash --resume=s"),
        ("codex -m m exec -s x -i a -- go", "codex --model=m exec --sandbox=x resume s -"),
        ("codex exec resume --last go --json", "codex exec --json resume s -"),
        ("copilot -p go --name n --attachment a --yolo", "copilot --yolo --resume=s"),
        ("gemini -p go -r latest -o json", "gemini --output-format=json --resume=s"),
        ("qwen go -c --fork-session -y", "qwen -y --resume=s"),
        ("opencode run go -c --fork -f a b -m m", "opencode run --model=m --session=s"),
        ("pi -p @a go --fork old --name n", "pi --print --name n --session-id s"),
    ],
)
def test_a_resumed_session_keeps_the_flags_but_not_the_attachments(command, resumed):
    assert headless(command).resumed("s", "prompt")[:2] == (resumed.split(), "prompt")


def test_pi_goes_on_in_the_file_that_the_user_named(tmp_path):
    header = {"type": "session", "version": 3, "id": "s", "timestamp": "2027-01-04T12:00:00Z"}
    file = put(tmp_path / "own.jsonl", json.dumps({**header, "cwd": "/"}) + "\n")
    parts = headless(f"pi -p go --session {file}")
    assert parts.resumed("s", "").argv[-2:] == ["--session", str(file)]
    assert parts.resumed("later", "").argv[-2:] == ["--session-id", "later"]


@pytest.mark.parametrize(
    "command",
    [
        "claude -p go --model m --output-format json --json-schema s --tools Bash",
        "codex exec go --model m --json -o out --output-schema s",
    ],
)
def test_the_note_comes_from_the_same_model_as_plain_text(command):
    line = " ".join(headless(command).without_tools("old", "prompt").argv).replace("=", " ")
    assert "--model m" in line
    assert "resume old" in line
    assert not any(word in line for word in ("json", "schema", "--output", "Bash", " go "))


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("claude go", "headless"),
        ("claude -p --input-format stream-json", "one task"),
        ("claude -p go -w", "worktree"),
        ("claude -p --unheard-of value go", "which argument"),
        ("codex go", "headless"),
        ("codex", "headless"),
        ("codex exec review", "task"),
    ],
)
def test_what_cannot_be_handed_off_is_refused(command, cause):
    with pytest.raises(CannotGovern, match=cause):
        headless(command)
