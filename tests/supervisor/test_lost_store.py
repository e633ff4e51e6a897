"""A real `hydrad run` whose daemon loses its whole state directory."""

import json

import pytest

from hydrad.protocol import MAX_REQUEST
from hydrad.supervisor.notes import Notes
from tests.rig.home import eventually
from tests.rig.transcripts import append, call
from tests.supervisor.test_one_daemon import delete_state, the_daemon


def test_any_number_of_notes_is_handed_back_in_requests_that_are_short_enough():
    notes = Notes()
    notes.update({str(number): f"{number:01000}" for number in range(3000)})
    notes.update({"0": None, "1": "new"})
    requests = notes.as_requests().splitlines()
    sent = [note for request in requests for note in json.loads(request)["notes"]]
    assert (len(sent), sent[0], max(map(len, requests)) < MAX_REQUEST) == (2999, "new", True)


@pytest.mark.parametrize("first_hook", ["PreToolUse", "SessionStart"])
def test_responses_that_a_lost_daemon_never_read_are_charged_once(home, agent, first_hook):
    main, helper = home.projects / "p/s.jsonl", home.projects / "p/s/subagents/agent-a.jsonl"
    append(main, call(90_000, at=1e9))  # its past
    told = f'{{"session_id":"s","transcript_path":"{main}","hook_event_name":"%s"}}'
    hook = f"hook() {{ printf '{told}' $1 | hydrad-hook --agent claude-code --via run; }}"
    agent.start_and_pause(
        f"{hook}; hook SessionStart; pause; hook {first_hook}", "--max-tokens", "1M"
    )
    append(main, call(1000))
    append(helper, call(2000, isSidechain=True))
    eventually(lambda: home.client.status()["runs"][0]["counters"]["tokens"] == 3040)
    (daemon := the_daemon(home)).suspend()
    append(main, call(4000), call(8000))
    append(helper, call(16_000, isSidechain=True), call(32_000, isSidechain=True))
    delete_state(home)
    daemon.kill()
    assert agent.finish()[0] == 0, agent.said
    assert agent.report["counters"]["tokens"] == 63_120
