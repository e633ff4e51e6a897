"""The kinds of API error, told apart by what providers write."""

import pytest

from hydrad.agents.shared.api_errors import classify, named_error, reset_time, turn_ended_by
from hydrad.system.times import to_seconds

NOW = "2027-01-04T12:00:00.000Z"

USAGE_LIMITS = [
    '429: {"message":"The team is out of budget","type":"budget_exceeded"}',
    '429 {"error":{"type":"GoUsageLimitError"}}',
    "insufficient_quota: Your quota has been exhausted. It will reset at 01-05 02:58:46 UTC.",
    '429 {"error":{"code":"1308","message":"..."}}',
    "429 This request would exceed your account's rate limit. Please try again later.",
    "You have hit your ChatGPT usage limit (plus plan). Try again in ~0 min.",
    "You exceeded your current quota, please check your plan and billing details.",
    "Weekly limit spent. Try again in 3 days.",
    "Rate limit exceeded: free-models-per-day",
    "Quota exceeded for GenerateRequestsPerDayPerProjectPerModel. Please retry in 20.5s.",
    "You have exhausted your capacity on this model. Your quota will reset after 4h12m3s.",
    "403 The free tier of the model has been exhausted.",
    "Free allocated quota exceeded.",
    "Rate limit reached. Try again in 2 hours.",
    "Could not go on: usage limit reached",
    "You're out of extra usage.",
]
KINDS = {
    "usage_limit": USAGE_LIMITS,
    "rate_limit": [
        "429 Server is temporarily limiting requests (not your usage limit)",
        "429 This request would exceed the rate limit of 30,000 input tokens per minute",
        "Quota exceeded for quota metric 'Generate requests per minute'",
        "You exceeded your current quota. Please retry in 34.07s.",
        "Rate limit reached on tokens per min (TPM). Please try again in 120ms.",
        "429 RESOURCE_EXHAUSTED",
    ],
    "overloaded": [
        '503: {"message":"Overloaded. This does not count against your usage limit"}',
        "API Error: 529 {}",
        "unexpected status 502 Bad Gateway",
        "504 upstream connection timed out",
        "The model is at capacity",
    ],
    "network": [
        "Connection error.",
        "read ECONNRESET",
        "exception TypeError: fetch failed sending request",
        "Cannot connect to API: Unable to connect. Is the computer able to access the url?",
        "API Error: Request timed out.",
    ],
    "auth": [
        "401 invalid x-api-key",
        '{"error":{"message":"API key not valid.","code":400}}',
        "[API Error: 403 Forbidden]",
        "Not logged in · Please run /login",
    ],
    "billing": [
        '429 {"error":{"code":"insufficient_quota"}}',
        "429 You exceeded your current quota, please check your plan and billing details. For more "
        "information on this error, read the docs: https://platform.openai.com/docs/guides",
        "400 Your credit balance is too low to access the Anthropic API.",
        "402 This request requires more credits",
        "429 Insufficient balance or no resource package. Please recharge.",
        "429 Your prepayment credits are depleted.",
    ],
    "other": [
        "400 prompt is too long: 215003 tokens",
        "API Error: 400 max_tokens: 500 is less than the budget, so the request was terminated",
        "API Error: Claude's response exceeded the 32000 output token maximum.",
        "500000 tokens are too many",
        "No such model",
        "",
    ],
}


@pytest.mark.parametrize(("text", "kind"), [(x, kind) for kind in KINDS for x in KINDS[kind]])
def test_an_error_is_classified_by_its_text(text: str, kind: str) -> None:
    assert classify(text) == kind


@pytest.mark.parametrize(
    ("status", "kind"),
    [(429, "rate_limit"), (529, "overloaded"), (401, "auth"), (402, "billing"), (400, "other")],
)
def test_the_status_decides_where_the_text_names_no_limit(status: int, kind: str) -> None:
    assert classify("The socket option is wrong", status) == kind


def test_a_clients_name_for_an_error_decides_only_where_nothing_else_does() -> None:
    assert named_error("billing_error", "Something new", 400) == "billing"
    assert named_error("server_error", "Connection refused") == "network"
    assert named_error(["no name"], "Something new") == "other"


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("Try again in ~95 min.", 5700),
        ("It will reset in 1 day 2 hours. To continue", 93_600),
        ("Your quota will reset after 4h12m3s.", 15_123),
        ("Server requested 7200s retry delay (max: 60s).", 7200),
        ('{"resets_at":1799067600,"resets_in_seconds":1}', 3600),
        ('"{\\"resets_at\\":1799067600}"', 3600),
        ("You will regain access on 2027-01-05 at 00:00 UTC.", 43_200),
        ("The quota will reset at 01-04 13:00:00 UTC.", 3600),
        ("Your limit will reset at 2027-01-04T21:00:00+08:00", 3600),
    ],
)
def test_a_stated_reset_is_read(text: str, seconds: int) -> None:
    assert to_seconds(reset_time(text, NOW) or "") == (to_seconds(NOW) or 0) + seconds


@pytest.mark.parametrize(
    "text",
    [
        "Try again later.",
        "Try again in 999999999 weeks",
        "Try again in 2 months",
        "It will reset at 2027-01-04 21:00:00",  # in an unknown time zone
        "It will reset at 2027-13-45T21:00:00Z",
    ],
)
def test_no_reset_is_made_up(text: str) -> None:
    assert reset_time(text, NOW) is None


def test_only_a_usage_limit_leaves_a_turn_limited() -> None:
    limited = turn_ended_by(NOW, "Weekly limit spent. Try again in 3 days.", 429)
    assert (limited.state, (limited.resets_at or "")[:19]) == ("limited", "2027-01-07T12:00:00")
    assert turn_ended_by(NOW, "Slow down. Try again in 3 seconds.", 429).state == "failed"
