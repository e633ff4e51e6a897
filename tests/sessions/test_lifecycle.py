"""The state machine by itself. The time is passed in, so nothing here sleeps."""

import re

import pytest

from hydrad.prices.book import PriceBook
from hydrad.sessions.lifecycle import EXIT_GRACE, TRANSITIONS, Input, Life, Phase
from hydrad.sessions.observations import Call, Compaction
from hydrad.sessions.pipeline import Pipeline
from hydrad.sessions.session import Session
from hydrad.system.times import Now, to_text
from tests.rig.home import ROOT

IDLE = 3600.0
MONTH = 30 * 86_400


class Subject:
    """One session with a window of 100, so that tokens are percentages."""

    def __init__(self):
        self.now = Now(1_800_000_000.0, 500.0)
        self.session, self.life = Session("s", "toy", window=100), Life.begin(self.now)
        no_prices = PriceBook().price_of
        self._pipeline = Pipeline(lambda session: (100, "registry"), no_prices, "forecast")

    def wait(self, seconds):
        self.now = Now(self.now.wall + seconds, self.now.steady + seconds)
        return brief(self.life.tick(self.session, self.now, IDLE))

    def call(self, used, ago=0.0):
        self.session.history = []  # no trend, and so no risk: the level alone decides
        return self.observe(Call(to_text(self.now.wall - ago), used))

    def observe(self, observation):
        change = self._pipeline.observe(self.session, [observation], self.now)
        return brief(self.life.changed(self.session, change, self.now))

    def read_to_end(self):
        return brief(self.life.read_to_end(self.session, self.now, IDLE))

    def given(self, input):
        return brief(self.life.advance(input, self.session, self.now))

    @property
    def shown(self):
        record = self.life.record(self.session)
        return record and record["mode"]


def brief(events):
    return [
        (e["from"], e["to"], e["reason"]) if e["type"] == "mode" else e.get("reason", e["type"])
        for e in events
    ]


@pytest.fixture
def new():
    return Subject()


@pytest.fixture
def live(new):
    new.call(20, ago=1)
    new.read_to_end()
    return new


def test_history_makes_one_event_for_where_it_ends(new):
    assert [new.call(used, ago=60) for used in (20, 85, 55)] == [[], [], []]
    assert new.shown is None
    assert new.read_to_end() == [(None, "compact", "discovered")]


def test_a_call_after_first_sight_is_news_at_once(new):
    new.wait(1)
    assert new.call(85) == [(None, "emergency", "discovered")]
    assert new.call(20) == [("emergency", "normal", "level")]


@pytest.mark.parametrize("ago", [0, -MONTH], ids=["stamped by a fork", "in the future"])
def test_a_doubtful_time_is_history(new, ago):
    assert new.call(85, ago) == []


def test_old_rows_in_a_new_file_are_never_listed(new):
    assert (new.call(85, ago=MONTH), new.read_to_end(), new.wait(IDLE + 1)) == ([], [], [])
    assert new.life.phase is Phase.FORGOTTEN


def test_while_it_catches_up_the_last_announced_record_is_shown(live):
    live.given(Input.FELL_BEHIND)
    assert (live.call(85), live.call(72), live.shown) == ([], [], "normal")
    assert (live.read_to_end(), live.shown) == ([("normal", "warning", "level")], "warning")


def test_a_compaction_is_told_only_while_live(live):
    live.call(85)
    fall = ("emergency", "normal", "compaction")
    assert live.observe(Compaction(live.now.text)) == ["compacted", fall]
    live.call(85)
    live.given(Input.FELL_BEHIND)
    assert (live.observe(Compaction(live.now.text)), live.read_to_end()) == ([], [fall])


def test_it_ends_as_idle_only_after_the_whole_timeout(live):
    assert live.wait(IDLE - 2) == []
    live.life.showed_life(live.now.steady)
    assert (live.wait(IDLE), live.wait(1), live.shown) == ([], ["idle"], None)


def test_lines_that_trail_a_goodbye_still_count(live):
    live.given(Input.SAID_GOODBYE)
    assert live.call(85) == [("normal", "emergency", "level")]
    assert live.wait(EXIT_GRACE) == ["exit"]


def test_a_hook_after_a_goodbye_keeps_it_live(live):
    live.given(Input.SAID_GOODBYE)
    assert (live.given(Input.SPOKE), live.wait(EXIT_GRACE)) == ([], [])


def test_a_file_that_comes_back_in_time_ends_nothing(live):
    live.given(Input.SOURCE_LOST)
    assert (live.read_to_end(), live.wait(EXIT_GRACE)) == ([], [])
    live.given(Input.SOURCE_LOST)
    assert live.wait(EXIT_GRACE) == ["exit"]


def test_only_a_later_call_wakes_an_ended_session_and_starts_a_new_chain(live):
    assert live.given(Input.CLOSED) == ["exit"]
    assert (live.call(20, ago=1), live.read_to_end(), live.wait(5)) == ([], [], [])
    assert (live.call(85), live.read_to_end()) == ([], [(None, "emergency", "discovered")])


@pytest.mark.parametrize("phase", [phase for phase in Phase if TRANSITIONS[phase]])
def test_time_alone_leads_from_every_phase_to_forgotten(live, phase):
    live.life.phase = phase
    live.wait(IDLE + 1)
    live.wait(IDLE + 1)
    assert live.life.phase is Phase.FORGOTTEN


def test_the_diagram_in_the_docs_is_the_table():
    page = (ROOT / "docs/contributing/architecture.md").read_text()
    page = page.partition("## A session's life")[2].partition("\n## ")[0]
    arrows = re.findall(r"^ +(\w+) --> (\w+): (.*)$", page, re.M)
    drawn = {(old, input, new) for old, new, inputs in arrows for input in inputs.split(", ")}
    assert drawn == {
        (old.value, input.value, new.value)
        for old, row in TRANSITIONS.items()
        for input, new in row.items()
    }
