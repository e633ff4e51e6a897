"""Claude Code's products, its old side calls' files, and its usage limits."""

import json
import shutil
import time

import pytest

from hydrad.prices.book import PriceBook
from hydrad.spend.rates import Product
from hydrad.spend.side_calls import is_clients_price
from hydrad.system.times import to_text
from tests.rig.activity import StandIn, answer, api_error, becomes, step
from tests.rig.home import FIXTURES, eventually
from tests.rig.replay import final, pick, replay_file
from tests.rig.transcripts import append, call, row

SIDE_QUESTION = FIXTURES / "cases/old-side-question"
SIDE_FILE = "s/subagents/agent-aside_question-3d.jsonl"
SONNET = "claude-sonnet-4-5-20250929"


def dollars(requested=SONNET, **usage):
    response = call(100_000, SONNET) | {"requestedModel": requested}
    response["message"]["usage"] |= usage
    spend = final(response)["spend"]
    assert spend["unpriced"] == 0
    return spend["usd"]


@pytest.mark.parametrize(
    ("fields", "factor"),
    [
        ({"requested": "our-gateways-best"}, 1),
        ({"requested": "arn:aws:bedrock:us-east-1:1:application-inference-profile/x"}, 1),
        ({"requested": "claude-sonnet-4-5@20250929"}, 1),
        ({"requested": f"global.anthropic.{SONNET}-v1:0"}, 1),
        ({"requested": f"us.anthropic.{SONNET}-v1:0"}, 1.1),
        ({"requested": f"eu.anthropic.{SONNET}-v1:0"}, 1.1),
        ({"service_tier": "priority"}, 1),
        ({"service_tier": "batch"}, 0.5),
    ],
)
def test_a_response_is_priced_as_it_was_bought(fields, factor):
    assert dollars(**fields) == pytest.approx(dollars() * factor)


def test_the_clients_own_total_which_omits_a_regions_surcharge_takes_nothing_back():
    model = f"us.anthropic.{SONNET}-v1:0"
    began = {"startTime": (time.time() - 60) * 1000, "totalDuration": 70_000}
    total = row("cost-state", totalCostUSD=dollars(), modelUsage={model: {}}, **began)
    spend = final(call(100_000, SONNET) | {"requestedModel": model}, total, call(1, SONNET))[
        "spend"
    ]
    assert (spend["usd"], spend["side_usd"]) == (pytest.approx(dollars(model), rel=0.01), 0)


def test_a_side_question_pays_only_for_its_own_answer_with_or_without_its_parent(tmp_path):
    for path in SIDE_QUESTION / SIDE_FILE, shutil.copy(SIDE_QUESTION / SIDE_FILE, tmp_path):
        assert replay_file(path)[-1]["spend"]["tokens"] == 101_000


def test_a_side_question_that_is_read_while_half_written_pays_no_more(daemon):
    def tokens(name):
        return ((daemon.session(name) or {}).get("spend") or {}).get("tokens")

    def as_of_now(file):
        written = enumerate((SIDE_QUESTION / file).read_text().splitlines())
        return [json.loads(x) | {"timestamp": to_text(start + n / 1000)} for n, x in written]

    start = time.time()
    rows = as_of_now(SIDE_FILE)
    append(daemon.projects / "p/s.jsonl", *as_of_now("s.jsonl"))
    path = append(daemon.projects / "p" / SIDE_FILE, *rows[:2])
    eventually(lambda: daemon.session("s/aside_question-3d"))
    append(path, *rows[2:])
    eventually(lambda: (tokens("s"), tokens("s/aside_question-3d")) == (404_000, 101_000))


def retry(wait, at=None, **error):
    fields = {"error": {"status": 429, **error}, "retryInMs": wait * 1000}
    return row("system", subtype="api_error", at=at, **fields)


def refusal(text):
    made = api_error(error="rate_limit")
    made["message"]["content"] = [{"type": "text", "text": text}]
    return made


START = 1_800_000_000
RESET = START + 3600
WINDOW = {"rateLimitType": "five_hour", "resetsAt": RESET}
WAIT = retry(3600, START, usageLimitResetsAt=RESET, rateLimits=WINDOW)


@pytest.mark.parametrize(
    ("rows", "activity", "resets_at"),
    [
        ([WAIT], "limited", RESET),
        ([WAIT, row("api-request", at=START + 5)], "limited", RESET),  # a side call
        ([WAIT, row("api-request", at=RESET)], "working", None),
        ([WAIT, *step("ls")], "working", None),
        ([WAIT, answer()], "ready", None),
        ([retry(3600, START, rateLimits=WINDOW)], "limited", RESET),
        ([retry(2, START, rateLimits={"rateLimitType": "five_hour"})], "limited", None),
        ([retry(2, START, rateLimits=WINDOW)], "working", None),
        ([retry(600, START, status=529)], "working", None),
        ([refusal(f"Claude AI usage limit reached|{RESET}")], "limited", RESET),
        ([refusal("You've hit your limit · resets 5pm")], "limited", None),
        (
            [refusal("Server is temporarily limiting requests (not your usage limit)")],
            "failed",
            None,
        ),
    ],
)
def test_a_wait_for_a_reset_is_limited_and_a_passing_error_is_not(rows, activity, resets_at):
    record = final(*step("pwd"), *rows)
    assert pick(record, "activity", "resets_at") == (activity, resets_at and to_text(resets_at))


def test_a_wait_for_a_reset_is_limited_though_the_process_is_busy(daemon):
    reset = int(time.time()) + 3600
    path = append(daemon.projects / "p/s.jsonl", *step("ls"), retry(0, usageLimitResetsAt=reset))
    StandIn(daemon).says("busy", at=time.time() + 1)
    assert becomes(daemon, "s", "limited")["resets_at"] == to_text(reset)
    append(path, row("api-request"))
    assert becomes(daemon, "s", "working")["resets_at"] is None


@pytest.mark.parametrize(("region", "is_clients"), [("us.", False), ("", False), ("global.", True)])
def test_only_a_global_id_on_bedrock_has_the_price_in_the_clients_total(region, is_clients):
    product = Product(f"{region}anthropic.{SONNET}-v1:0")
    assert is_clients_price(product, PriceBook().price_of(product), "claude") == is_clients
