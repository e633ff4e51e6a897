"""A Codex session is `working` once the command that it asked about is running, and no sooner."""

import json

import pytest

from hydrad.agents.codex.hooks import Hooks
from hydrad.sessions.activity import Activity

ASKED_AT = 100.0


def asking_about(*commands):
    """Return the activity after the calls `a` and `b` are requested, and these are asked about."""
    calls = [("PreToolUse", {"command": id}, id) for id in "ab"]
    calls += [("PermissionRequest", {"command": x, "description": "why"}, None) for x in commands]
    activity = Activity()
    for name, input, id in calls:
        told = {"session_id": "s", "hook_event_name": name, "tool_input": input, "tool_use_id": id}
        activity.hear_hook(Hooks().read(json.dumps(told).encode(), False), ASKED_AT)
    return activity


@pytest.mark.parametrize(
    ("asked", "started", "is_answered"),
    [
        ("a", {"a": ASKED_AT + 1}, True),
        ("a", {"b": ASKED_AT + 1}, False),  # a parallel call that needed no approval
        ("a", {"a": ASKED_AT - 1}, False),  # a running command that asks for the network
        ("a", {"": ASKED_AT + 1}, True),  # an older Codex gives its commands no call id
        ("ab", {"a": ASKED_AT + 1}, False),
        ("ab", {"a": ASKED_AT + 1, "b": ASKED_AT + 2}, True),
    ],
)
def test_only_the_start_of_every_call_in_question_is_an_answer(asked, started, is_answered):
    assert asking_about(*asked).approvals.note_running(started) == is_answered
