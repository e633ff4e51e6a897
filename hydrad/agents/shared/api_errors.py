"""Tells a plan's usage limit from a passing error, for clients that only log an error's text.

A usage limit lasts for hours or days, so the session is `limited`. A throttle or an outage passes
within about a minute, and most clients retry it. Providers use HTTP 429, and even the word "quota",
for both.
"""

import re
from collections.abc import Mapping
from typing import Literal

from hydrad.sessions.observations import Turn
from hydrad.system.times import to_seconds, to_text

ErrorKind = Literal["usage_limit", "passing", "other"]

LONGEST_THROTTLE = 300  # seconds; a longer stated wait is a usage limit
_LONGEST_WAIT = 400 * 86_400
_CLAUDE_PLAN = "anthropic-ratelimit-unified"  # the prefix of a subscription's headers
_SEARCHED_CHARACTERS = 8000  # an error can hold a whole web page


def _any_of(*patterns: str) -> str:
    """Return one pattern that ignores case. It stays text, as compiling would slow each start."""
    return f"(?i){'|'.join(patterns)}"


# As in "the server is limiting requests (not your usage limit)".
_DENIAL = _any_of(r"(?:\bnot|n't|unrelated to)\b[a-z ]{0,30}?(?:usage limit|plan limit|quota)s?")
_LONG_PERIOD = _any_of(
    r"(?:daily|weekly|monthly|today's|\d[ -]hour)[\w ]{0,30}?(?:limit|quota|allowance|budget)",
    r"(?:requests|tokens|models)[ _-]?per[ _-]?(?:day|week|month)",
)
_SHORT_PERIOD = _any_of(r"per[ _-]?(?:min|sec)", r"\b[RT]P[MS]\b", r"concurren")
_USED_UP = _any_of(
    r"usage[ _]?limit",
    r"quota\w*[ _](?:\w+ ){0,3}?(?:exceeded|exhausted|reached|used up)",
    r"(?:insufficient|no|out of|exceeded|exhausted)[ _](?:\w+ ){0,3}?quota",
    r"out of (?:budget|extra usage)|budget[ _](?:has been )?exceeded|spend(?:ing)? (?:limit|cap)",
    r"exceed your account|exhausted your capacity|hit your (?:\w+ )?limit|free usage exceeded",
    r"free tier (?:\w+ ){0,6}?exhausted",
    r'"code\\?"\s*:\s*\\?"?13(?:08|10)\b',  # Z.ai, whose message may be in Chinese
)
_THROTTLE = _any_of(r"\b429\b|rate.?limit|too many requests|throttl|resource.?exhausted")
_OUTAGE = _any_of(
    r"\b5(?:0[0234]|2[0459])\b|overloaded|at capacity|high demand|temporarily|service.?unavailable",
    r"(?:server|internal|api|network|connection|websocket).?error|provider.?returned|upstream",
    r"connection.?(?:refused|lost|closed|reset)|\bE(?:CONN[A-Z]+|PIPE|NOTFOUND|AI_AGAIN)\b",
    r"fetch failed|socket|timed? ?out|terminated|stream (?:ended|disconnected|was interrupted)",
    r"(?:retry|try) your request",
)

_SECONDS_IN = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_UNIT = r"ms|w(?:eeks?)?|d(?:ays?)?|h(?:ours?|rs?)?|m(?:in[a-z]*)?|s(?:ec[a-z]*)?"
_AMOUNT = rf"(\d{{1,9}}(?:\.\d+)?) ?({_UNIT})(?![a-z])"
_AMOUNTS = _any_of(_AMOUNT)
_WAIT = _any_of(
    rf"(?:(?:again|retry|resets?) (?:in|after)|server requested) (?:about |~)?"
    rf"(?P<amounts>(?:{_AMOUNT}(?:,? (?:and )?)?)+)"
)
_RESET_EPOCH = _any_of(r'resets?_?at\\?"\s*:\s*(\d{10})\b')
_RESET_DATE = _any_of(
    r"(?:reset|regain access|again)[a-z ]{0,20} ((?:\d{4}-)?\d\d-\d\d)(?:[T ]| at )"
    r"(\d\d:\d\d(?::\d\d)?)(?:\.\d+)? ?(Z|UTC|[+-]\d\d:\d\d)"
)


def classify(text: str, status: int | None = None) -> ErrorKind:
    """Return the kind of an API error. `status` is its HTTP status, if the client logs that."""
    text = re.sub(_DENIAL, "", text[:_SEARCHED_CHARACTERS])
    is_throttle = status == 429 or bool(re.search(_THROTTLE, text))
    is_used_up, wait = bool(re.search(_USED_UP, text)), _stated_wait(text)
    if re.search(_LONG_PERIOD, text) or (is_throttle and wait and wait > LONGEST_THROTTLE):
        return "usage_limit"
    if is_used_up:
        # Google words its limits per minute as an exceeded quota, with a wait of some seconds.
        is_brief = re.search(_SHORT_PERIOD, text) or (
            wait and wait < 60 and "quota" in text.lower()
        )
        return "passing" if is_brief else "usage_limit"
    if status is not None and status >= 400:
        return "passing" if is_throttle or status == 408 or status >= 500 else "other"
    return "passing" if is_throttle or re.search(_OUTAGE, text) else "other"


def reset_time(text: str, time: str) -> str | None:
    """Return when the limit ends, if the error says so. `time` is when the error was logged."""
    text = text[:_SEARCHED_CHARACTERS]
    if epoch := re.search(_RESET_EPOCH, text):
        return to_text(int(epoch[1]))
    if date := re.search(_RESET_DATE, text):
        day, clock, zone = date.groups()
        at = _date_in_seconds(f"{day}T{clock}{zone if zone[0] in '+-' else '+00:00'}", time)
        return to_text(at) if at else None
    wait, logged = _stated_wait(text), to_seconds(time)
    return to_text(logged + wait) if wait is not None and logged else None


def limit_in_headers(headers: Mapping[str, str], time: str) -> Turn | None:
    """Return a `limited` turn if the headers of an HTTP 429 show a usage limit."""
    if headers.get(f"{_CLAUDE_PLAN}-status") == "rejected":
        reset = headers.get(f"{_CLAUDE_PLAN}-reset", "")
        if re.fullmatch(r"[0-9]{10}", reset):
            return Turn(time, "limited", to_text(int(reset)))
    delay = f"retry after {headers.get('retry-after', '')}s"
    if (_stated_wait(delay) or 0) > LONGEST_THROTTLE:
        return Turn(time, "limited", reset_time(delay, time))
    return None


def turn_ended_by(
    time: str, text: str, status: int | None = None, headers: Mapping[str, str] | None = None
) -> Turn:
    """Return the state of a turn that the client has given up on after this error."""
    if status == 429 and headers and (limited := limit_in_headers(headers, time)):
        return limited
    if classify(text, status) == "usage_limit":
        return Turn(time, "limited", reset_time(text, time))
    return Turn(time, "failed")


def _date_in_seconds(date: str, time: str) -> float | None:
    """Return a date in seconds. One that has no year is the nearest such date to `time`."""
    if date[2] != "-":
        return to_seconds(date)
    if (logged := to_seconds(time)) is None:
        return None
    year = int(to_text(logged)[:4])
    dates = filter(None, (to_seconds(f"{year + later}-{date}") for later in (0, 1)))
    return min(dates, key=lambda at: abs(at - logged), default=None)


def _stated_wait(text: str) -> float | None:
    """Return the seconds in a phrase such as "try again in 2 hours 5 minutes"."""
    if not (phrase := re.search(_WAIT, text)):
        return None
    amounts = re.findall(_AMOUNTS, phrase["amounts"].lower())
    wait = sum(float(n) * _SECONDS_IN[unit if unit == "ms" else unit[0]] for n, unit in amounts)
    return wait if wait <= _LONGEST_WAIT else None
