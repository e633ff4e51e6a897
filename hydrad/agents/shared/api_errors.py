"""Tells the kinds of API error apart, by their HTTP status and their text.

A usage limit lasts for hours or days, so the session is `limited`. A throttle or an outage passes
within about a minute, and most clients retry it. Providers use HTTP 429, and even the word "quota",
for both.
"""

import re
from collections.abc import Mapping

from hydrad.protocol.records import ErrorName
from hydrad.sessions.observations import Turn
from hydrad.system.times import to_seconds, to_text

PASSING: tuple[ErrorName, ...] = "rate_limit", "overloaded", "network"  # a retry can cure these
LONGEST_THROTTLE = 300  # seconds; a longer stated wait is a usage limit
_LONGEST_WAIT = 400 * 86_400
_CLAUDE_PLAN = "anthropic-ratelimit-unified"  # the prefix of a subscription's headers
_SEARCHED_CHARACTERS = 8000  # an error can hold a whole web page
_BY_STATUS: dict[int, ErrorName] = {401: "auth", 402: "billing", 403: "auth", 408: "network"}
# Claude Code's names, which Qwen Code's hooks have too, and then Copilot CLI's and OpenCode's.
_BY_NAME: dict[str, ErrorName] = {
    "rate_limit": "rate_limit",
    "overloaded": "overloaded",
    "server_error": "overloaded",
    "authentication_failed": "auth",
    "billing_error": "billing",
    "authentication": "auth",
    "authorization": "auth",
    "ProviderAuthError": "auth",
}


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
    r"(?:server|internal).?error|\bapi_error|provider.?returned|upstream",
    r"(?:retry|try) your request",
)
_NETWORK = _any_of(
    r"(?:network|connection|websocket).?error|(?:cannot|could not|unable to|failed to) connect",
    r"connection.?(?:refused|lost|closed|reset|failed)|\bE(?:CONN[A-Z]+|PIPE|NOTFOUND|AI_AGAIN)\b",
    r"fetch failed|socket|timed? ?out|terminated|stream (?:ended|disconnected|was interrupted)",
    r"error sending request|\bE(?:NET|HOST)UNREACH\b",
)
_NO_CREDIT = _any_of(
    r"insufficient[ _](?:quota|credits?|balance|funds)|(?:credit|account) balance is too low",
    r"credits (?:are )?depleted|out of credits|payment required|arrearage",
    r"billing[ _](?:error|disabled|not[ _]active|hard[ _]limit)|requires billing",
    r"billing details\b.{0,80}\bopenai\.com",  # Google has the same words for a daily quota
)
_BAD_KEY = _any_of(
    r"(?:invalid|incorrect|missing|expired|no)[ _](?:x-)?api[ _-]?key|api[ _]key.{0,8}valid",
    r"authentication[ _](?:error|failed)|unauthori[sz]ed|unauthenticated|not logged in",
    r"token (?:has |was )?(?:expired|revoked)|token could not be refreshed",
)
# As in "529 {...}", "API Error: 529", "unexpected status 401" and Google's `"code": 403`.
_STATUS = _any_of(r'(?:^"?|error: |status:? |http |"code\\?": ?)([45]\d\d)(?![\w.,]\d|\w)')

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


def classify(text: str, status: int | None = None) -> ErrorName:
    """Return the kind of an API error. `status` is its HTTP status, if the client logs that."""
    text = re.sub(_DENIAL, "", text[:_SEARCHED_CHARACTERS])
    status = status if status and status >= 400 else _stated_status(text)
    is_throttle = status == 429 or bool(re.search(_THROTTLE, text))
    is_used_up, wait = bool(re.search(_USED_UP, text)), _stated_wait(text)
    if re.search(_LONG_PERIOD, text) or (is_throttle and wait and wait > LONGEST_THROTTLE):
        return "usage_limit"
    # Alibaba has OpenAI's code for missing credit, both for a plan's limit and for a throttle.
    passes = wait or re.search(_RESET_DATE, text) or re.search(_SHORT_PERIOD, text)
    if re.search(_NO_CREDIT, text) and not passes:
        return "billing"
    if is_used_up:
        # Google words its limits per minute as an exceeded quota, with a wait of some seconds.
        is_brief = re.search(_SHORT_PERIOD, text) or (
            wait and wait < 60 and "quota" in text.lower()
        )
        return "rate_limit" if is_brief else "usage_limit"
    if status and status >= 500:
        return "overloaded"
    if is_throttle:
        return "rate_limit"
    if re.search(_BAD_KEY, text):
        return "auth"
    if status:
        return _BY_STATUS.get(status, "other")
    if re.search(_NETWORK, text):
        return "network"
    return "overloaded" if re.search(_OUTAGE, text) else "other"


def named_error(name: object, text: str, status: int | None = None) -> ErrorName:
    """Return the kind of an error that the client has a name for, such as `billing_error`.

    Clients' names are coarse: a spent quota can be a `rate_limit`, and a refused connection a
    `server_error`. So the name decides only where the status and the text do not.
    """
    kind = classify(text, status)
    return _BY_NAME.get(str(name), kind) if kind == "other" else kind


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
    time: str,
    text: str,
    status: int | None = None,
    headers: Mapping[str, str] | None = None,
    name: object = None,
) -> Turn:
    """Return the state of a turn that the client has given up on after this error."""
    if status == 429 and headers and (limited := limit_in_headers(headers, time)):
        return limited
    return turn_after(time, named_error(name, text, status), text)


def turn_after(time: str, error: ErrorName, text: str = "") -> Turn:
    """Return the state of a turn that this kind of error has ended. `text` may state a reset."""
    if error == "usage_limit":
        return Turn(time, "limited", reset_time(text, time))
    return Turn(time, "failed", error=error)


def _stated_status(text: str) -> int | None:
    return int(found[1]) if (found := re.search(_STATUS, text)) else None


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
