"""A call that waits for other work is no loop, while other repeated calls still are."""

import json

import pytest

from tests.rig.activity import step
from tests.rig.home import FIXTURES
from tests.rig.replay import final, replay_file
from tests.rig.transcripts import codex, codex_count, codex_start

WAITS = [
    "sleep 30; gh run view",
    "cd api && sleep 1.5 && tail -n 5 build.log",
    "gh run view 7 2>&1 | tail\nsleep 2m",
    "until [ -e done ]; do sleep 0.1; done",
    'sleep "$DELAY"; squeue',
    "timeout 600 gh run watch 7",
    "gh pr checks 12 --watch",
    "ssh build 'sleep 20; cat status'",
]
LOOPS = [
    "npm test",
    "sleep 0.1; npm test",
    "echo sleep 30",
    "grep -rn 'x; sleep 30' .",
    "cat > poll.sh <<'END'\nsleep 30\nEND\nbash -n poll.sh",
    "npm start & sleep 5; curl localhost:3000",
    "echo 'sleep 30",
]
COMMANDS = [(command, "working") for command in WAITS] + [(command, "looping") for command in LOOPS]


def codex_repeats(output="Script completed\nWall time 5.0 seconds\nOutput:\n", **call):
    rows = [*codex_start("c"), codex("event_msg", type="task_started"), codex_count(9000)]
    for id in "abcd":
        rows += [
            codex("response_item", call_id=id, **call),
            codex("response_item", call_id=id, type=f"{call['type']}_output", output=output),
        ]
    return final(*rows)["activity"]


def script_repeats(script, **fields):
    return codex_repeats(type="custom_tool_call", name="exec", input=script, **fields)


@pytest.mark.parametrize(("command", "activity"), COMMANDS)
def test_a_repeated_shell_command_in_each_form_of_call(command, activity):
    assert final(*(row for _ in range(4) for row in step(command)))["activity"] == activity
    arguments, argv = json.dumps({"cmd": command}), {"command": ["bash", "-lc", command]}
    assert codex_repeats(type="function_call", name="exec_command", arguments=arguments) == activity
    assert codex_repeats(type="local_shell_call", action=argv) == activity
    assert script_repeats(f"text(await tools.exec_command({arguments}))") == activity


@pytest.mark.parametrize(
    ("script", "activity"),
    [
        ("text(await tools.write_stdin({session_id: 4}))", "working"),
        ('text(await tools.write_stdin({"session_id": 4, "chars" : \'\'}))', "working"),
        ("text(await tools.write_stdin({session_id: 4, chars: 'y\\n'}))", "looping"),
        ("await tools.write_stdin({session_id: 4}); await tools.view_image({})", "looping"),
        ("await new Promise(r => setTimeout(r, 30_000)); text(await tools.status({}))", "working"),
        ("await tools.apply_patch('+ setTimeout(retry, 5000)')", "looping"),
        ("text(1)", "looping"),
    ],
)
def test_a_repeated_script_in_codexs_code_mode(script, activity):
    assert script_repeats(script) == activity


def test_polling_a_command_that_has_gone_is_a_loop():
    failure = "Script failed\nWall time 0.0 seconds\nOutput:\nUnknown process id 4"
    assert script_repeats("await tools.write_stdin({session_id: 4})", output=failure) == "looping"


def test_codex_polling_in_code_mode_never_loops():
    events = replay_file(FIXTURES / "cases/rollout-codex-poll.jsonl")
    assert {event["activity"] for event in events} == {"working"}
