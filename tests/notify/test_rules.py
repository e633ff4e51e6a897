"""What is told and when, with the time passed in."""

import msgspec
import pytest

from hydrad.config.notify import Entry
from hydrad.ops.notify import timing, words
from hydrad.ops.notify.needs import Needs
from hydrad.system.times import to_text

SPEND = {"tokens": 1, "usd": 0.42, "side_usd": 0, "unpriced": 0}


def session(name="s", activity="waiting", at=0, **fields):
    known = {"session": name, "agent": "codex", "parent": None, "run": None, "project": "/x/shop"}
    level = {"mode": "normal", "pct": 81, "source": "real", "window_source": "client"}
    moved = {"activity": activity, "activity_since": to_text(at), "spend": SPEND}
    return known | level | moved | fields


def budget(state, **fields):
    figures = {"limits": {"max_cost": 50}, "counters": {"cost": 51}, "exceeded": "cost"}
    return {"name": "daily", "session": None, "state": state, **figures, **fields}


def ended_run(outcome):
    return {"run": "r", "name": "night", "outcome": outcome, "why": "so", "counters": {"cost": 2}}


class Day:
    def __init__(self, when=None, after=30):
        [self.receiver] = timing.receivers_of([Entry("", "desktop", when, after)])
        self.needs, self.now, self.sent = Needs(), 0, []

    def until(self, end):
        while True:
            self.needs.drop_expired(self.now)
            due = timing.unsent(self.needs, self.receiver)
            self.needs.drop_finished(due)
            if (at := max(timing.send_at(due.values()), self.now)) > end:
                self.now = end
                return self.sent
            needs, self.now = [need for need in due if due[need] <= at], at
            self.sent.append((at, words.compose(needs, [], at)))
            for need in needs:
                need.mark_told(self.receiver.id, at)

    def event(self, at, kind, record):
        self.until(at)
        self.needs.take_event(
            record | {"type": kind, "time": to_text(at), "epoch": "", "seq": 1}, at
        )

    def becomes(self, at, activity, name="s", **fields):
        self.event(at, "activity", session(name, activity, at, **fields))

    def restart(self, at, **lists):
        self.needs = msgspec.json.decode(msgspec.json.encode(self.needs), type=Needs)
        self.needs.take_status({"epoch": "", "seq": 1, "sessions": [], "runs": [], **lists}, at)
        self.now = at

    def times(self):
        return [at for at, _ in self.until(10_000)]


def test_a_prompt_is_told_once_with_project_agent_need_and_cost():
    (day := Day()).becomes(0, "waiting", pane="%1")
    title = "shop: codex is waiting for you"
    assert day.until(9999) == [(32, (title, f"{title} ($0.42, hydrad jump s)"))]


def test_a_prompt_that_is_answered_in_time_sends_none_and_the_next_starts_afresh():
    day = Day()
    for at, activity in (0, "waiting"), (29, "working"), (40, "waiting"), (99, "ready"):
        day.becomes(at, activity)
    assert day.times() == [72]


def test_a_burst_is_one_message_and_a_stream_is_not_held_back():
    day = Day()
    for number in range(30):
        day.becomes(number / 4, "waiting", f"s{number}")
    [(_, message)] = day.until(100)
    assert message.title.endswith("and 29 more")
    assert len(message.body.splitlines()) == 11
    for at in range(100, 200):
        day.becomes(at, "waiting", f"s{at}")
    assert day.times()[1] == 140


def test_a_restart_repeats_none_and_loses_none():
    (day := Day()).becomes(1, "waiting")
    day.becomes(50, "waiting", "unsent")
    day.becomes(50, "waiting", "answered")
    day.event(59, "run_ended", ended_run("failed"))
    day.restart(500, sessions=[session(at=1), session("unsent", at=50), session("new", at=100)])
    assert day.times() == [33, 500]
    assert day.sent[1][1].body.splitlines() == [
        "shop: codex is waiting for you ($0.42, session unsent)",
        "shop: codex is waiting for you ($0.42, session new)",
        "run night ended: failed (so, $2.00)",
    ]


@pytest.mark.parametrize(("hours", "messages"), [(23, 1), (25, 0)])
def test_a_run_s_end_is_given_up_after_a_day(hours, messages):
    (day := Day()).event(1, "run_ended", ended_run("failed"))
    day.restart(hours * 3600)
    assert len(day.until(99 * 3600)) == messages


def test_a_new_prompt_while_the_daemon_was_down_is_told():
    (day := Day()).becomes(0, "waiting")
    day.until(40)
    day.restart(100, sessions=[session(at=90)])
    assert day.times() == [32, 122]


@pytest.mark.parametrize(("when", "times"), [(None, []), ({"limited"}, [32])])
def test_a_run_that_pauses_by_itself_needs_nobody(when, times):
    (day := Day(when)).becomes(0, "limited", run="r")
    day.event(0, "quota", quota := {"agent": "codex", "window": "five_hour", "used_pct": 100})
    day.event(1, "run_paused", {"run": "r", "agent": "codex", "paused_until": to_text(900)})
    day.event(899, "quota", quota | {"used_pct": 0})
    day.event(900, "run_resumed", {"run": "r", "paused_until": None})
    day.becomes(910, "working", run="r")
    assert day.times() == times


@pytest.mark.parametrize(
    ("kind", "record", "topic", "by_default"),
    [
        ("activity", session(activity="ready"), "ready", False),
        ("activity", session(activity="looping", parent="p"), "looping", True),
        ("mode", session(mode="emergency"), "context", False),
        ("budget", budget("spent"), "budget", True),
        ("budget", budget("warning", run="r"), "budget", False),
        ("quota", {"agent": "codex", "window": "five_hour", "used_pct": 100}, "quota", True),
        ("run_ended", ended_run("done"), "run", False),
        ("run_ended", ended_run("spent"), "run", True),
    ],
)
def test_each_topic(kind, record, topic, by_default):
    for when, is_told in ({topic}, True), ({"stalled"}, False), (None, by_default):
        (day := Day(when)).event(0, kind, record)
        assert len(day.times()) == is_told


def test_a_run_s_guessed_cost_is_marked():
    run = ended_run("spent") | {"run": "run-1", "name": None, "cwd": "/x/shop", "unpriced": 9}
    (day := Day()).event(0, "run_ended", run | {"agent": "codex"})
    assert day.until(9)[0][1].body == "shop: run-1 ended: spent (so, codex, ~$2.00)"


def test_a_subagent_s_prompt_is_told_as_its_parent_s():
    (day := Day()).becomes(0, "waiting", "s/a", parent="s")
    day.becomes(0, "waiting")
    assert day.until(99)[0][1].title == "shop: codex is waiting for you"


def test_a_budget_is_told_as_it_rises_and_not_as_it_is_extended():
    day = Day()
    for at, state in enumerate(["warning", "spent", "warning", "spent", "ok"]):
        day.event(100 * at, "budget", budget(state))
    assert day.times() == [2, 102, 302]


def test_a_spent_budget_is_told_though_its_session_exits_at_once():
    (day := Day()).event(0, "budget", budget("spent", session="s"))
    day.event(1, "ended", session())
    assert day.times() == [2]
    assert not day.needs.by_key


def test_a_forecast_that_goes_to_and_fro_is_told_once():
    day = Day({"context"})
    for at, mode in enumerate(["critical", "warning", "critical", "normal", "critical"]):
        day.event(100 * at, "mode", session(mode=mode))
    assert day.times() == [2, 402]


def test_a_folder_s_name_cannot_add_a_line_or_an_escape():
    (day := Day()).becomes(0, "waiting", project="/a\nb\x1b[2J")
    assert all(text.startswith("a?b?[2J: ") for text in day.until(99)[0][1])
