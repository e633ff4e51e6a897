import pytest

from hydrad.protocol import display
from hydrad.system.times import to_text


@pytest.mark.parametrize(
    ("count", "text"),
    [(999_499, "999k"), (999_999, "1M"), (1_234_567, "1.23M"), (10**12, "1,000,000M")],
)
def test_a_count_of_tokens_is_short_and_has_no_exponent(count, text):
    assert display.tokens(count) == text


def session(pct=55, mode="compact", band="compact", activity="working", calls=16, seconds=160):
    forecast = {"calls_left": calls, "seconds_left": seconds}
    levels = {"pct": pct, "mode": mode, "band": band, "horizon": 3}
    return {**levels, "activity": activity, "forecast": forecast, "updated_at": to_text(1000)}


@pytest.mark.parametrize(
    ("record", "now", "words"),
    [
        (session(), 1000, "80% in 16 calls, 3m"),
        (session(), None, "80% in 16 calls"),
        (session(mode="critical", calls=2, seconds=20), 1000, "filling fast, 80% in 2 calls, 20s"),
        (session(mode="critical"), 1000, "filling fast"),  # another model of risk has raised it
        (session(76, "critical", "critical", calls=9), None, "80% in 9 calls"),
        (session(85, "emergency", "emergency", calls=1), 1000, ""),
        (session(calls=1, seconds=1), 1300, "80% in 1 call"),  # a long tool is running
        (session(mode="critical", activity="ready", calls=1), 1000, "filled fast"),
        *((session(activity=x), 1000, "") for x in ("ready", "waiting", "limited", "stalled")),
    ],
)
def test_an_outlook_agrees_with_the_mode_and_counts_down_only_during_work(record, now, words):
    assert display.outlook(record, now) == words


def test_accounts_are_named_by_as_little_as_tells_them_apart():
    quotas = [{"agent": "codex", "account": x} for x in ("/a/.codex", "/b/.codex", "/a/work")]
    owners = [display.quota_owner(x, quotas) for x in quotas]
    assert owners == ["codex (/a/.codex)", "codex (/b/.codex)", "codex (work)"]
