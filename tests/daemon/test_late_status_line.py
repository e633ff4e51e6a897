"""A status line that arrives late never takes the level back, while a rewind does."""

import pytest

from tests.rig.home import eventually
from tests.rig.replay import pick
from tests.rig.transcripts import append, call, prompt, tool_use


class Client:
    """Writes a transcript, and makes payloads that a test can deliver whenever it likes."""

    def __init__(self, daemon):
        self.daemon, self.seconds = daemon, 0
        self.path = append(daemon.projects / "p/s.jsonl", prompt())

    def responds(self, used, ends_turn=False):
        response = call(used, content=None if ends_turn else tool_use(str(used)))
        response["message"]["stop_reason"] = "end_turn" if ends_turn else "tool_use"
        append(self.path, response)
        eventually(lambda: (self.daemon.session("s") or {}).get("used") == used)
        return self.payload(used)

    def payload(self, used):
        self.seconds += 1
        total = self.daemon.session("s")["spend"]["usd"]
        return {
            "session_id": "s",
            "transcript_path": str(self.path),
            "cost": {"total_cost_usd": total, "total_duration_ms": self.seconds * 1000},
            "context_window": {"total_input_tokens": used},
        }

    def shows(self, payload):
        self.daemon.hook(payload, "statusline")
        return pick(self.daemon.session("s"), "pct", "history")


@pytest.mark.parametrize("ends_turn", [False, True])
def test_a_late_payload_changes_nothing_whichever_arrives_first(daemon, ends_turn):
    client = Client(daemon)
    client.shows(client.responds(60_000))
    late, latest = client.responds(100_000), client.responds(130_000, ends_turn)
    for payload in late, latest, late:
        assert client.shows(payload) == (65, [30, 50, 65])


@pytest.mark.parametrize("last_payload_arrives", [False, True])
def test_a_rewind_shows_and_a_payload_from_before_it_does_not_undo_it(daemon, last_payload_arrives):
    client = Client(daemon)
    client.shows(client.responds(100_000, ends_turn=True))
    before = client.responds(130_000, ends_turn=True)
    if last_payload_arrives:
        client.shows(before)
    for payload in client.payload(100_000), before:
        assert client.shows(payload) == (50, [50])


def test_a_payload_that_is_ahead_of_its_rows_makes_them_no_fall(daemon):
    client = Client(daemon)
    client.responds(60_000)
    client.shows(client.payload(130_000))
    client.responds(100_000)
    assert client.shows(client.responds(130_000)) == (65, [30, 50, 65])
