"""What Codex's responses are bought as, and when its usage limits end."""

import shutil

import pytest

from hydrad.agents import AGENTS
from hydrad.agents.codex.rollout import RolloutReader
from hydrad.agents.interface.seen import SeenIds
from hydrad.prices.book import PriceBook
from hydrad.sessions.observations import Spent
from hydrad.spend.rates import Product
from hydrad.system.times import to_seconds
from tests.rig.home import FIXTURES, put
from tests.rig.replay import charges_in, final, pick, replay_file
from tests.rig.transcripts import codex, codex_count, codex_start, lines

CASES = FIXTURES / "cases"
NOW = "2027-01-04T17:00:00.000Z"


def settings(**chosen):
    return codex("event_msg", type="thread_settings_applied", thread_settings=chosen)


def record(running_sum=1000, id="resp_1"):
    usage, total = {"input_tokens": 1000, "total_tokens": 1000}, {"total_tokens": running_sum}
    return codex("token_usage_record", response_id=id, usage=usage, thread_token_usage=total)


def charges(*rows):
    reader, seen = RolloutReader(), SeenIds()
    read = (reader.read(reader.decoder.decode(lines(row)), seen) for row in rows)
    return [found for observations in read for found in observations if type(found) is Spent]


def test_fast_mode_pays_the_fast_price():
    spend = replay_file(CASES / "rollout-codex-fast.jsonl")[-1]["spend"]
    assert spend["usd"] == pytest.approx(2.12)


def test_flex_pays_half():
    usual, flex = (
        final(
            *codex_start("c"),
            codex("turn_context", model="gpt-5.5"),
            settings(service_tier=tier),
            codex_count(9000),
        )["spend"]["usd"]
        for tier in ("default", "flex")
    )
    assert flex == pytest.approx(usual / 2) != 0


def test_a_tier_holds_until_the_next_settings():
    rows = [*codex_start("c"), record(1)]
    rows += settings(service_tier="priority"), *codex_start("c"), record(2)
    rows += codex("turn_context", model="gpt-5.5"), record(3)
    rows += settings(service_tier="flex"), record(4), settings(service_tier="default"), record(5)
    rows += settings(service_tier="priority"), settings(), record(6)
    tiers = [charge.product.tier for charge in charges(*rows)]
    assert tiers == ["standard", "priority", "priority", "flex", "standard", "standard"]


def test_a_subagent_has_its_own_provider_and_the_tier_that_it_took_over():
    own = codex("session_meta", id="child", model_provider="openrouter")
    parents = *codex_start("c", model_provider="openai"), settings(service_tier="priority")
    [charge] = charges(own, *parents, codex_count(1000))
    assert (charge.product.provider, charge.product.tier) == ("openrouter", "priority")


@pytest.mark.parametrize("provider", ["ollama", "lmstudio"])
def test_a_local_model_is_free(provider):
    rows = *codex_start("c"), settings(model_provider_id=provider), codex_count(9000)
    assert pick(final(*rows)["spend"], "tokens", "usd", "unpriced") == (9000, 0, 0)


def test_keys_are_the_same_in_a_copy_and_differ_where_a_gateway_repeats_ids():
    responses = [row | {"timestamp": NOW} for row in (record(1000), record(2000), record(2000))]
    first, copy, other = (
        [charge.key for charge in charges(*codex_start(thread), *responses)] for thread in "aab"
    )
    assert first == copy
    assert len({*first, *other}) == len(first + other) == 4


def test_the_reset_survives_the_empty_snapshot_of_a_refusal(tmp_path):
    path = shutil.copy(CASES / "rollout-codex-reset.jsonl", tmp_path)
    last = [event for event in replay_file(path) if event["type"] == "activity"][-1]
    assert pick(last, "to", "resets_at") == ("limited", "2030-01-01T00:00:00.000Z")


def snapshot(used, resets_at, limit_id="codex"):
    window = {"used_percent": used, "window_minutes": 300, "resets_at": to_seconds(resets_at)}
    limits = {"limit_id": limit_id, "primary": window}
    return codex("event_msg", type="token_count", rate_limits=limits)


EVENING, PAST = "2027-01-04T19:13:07.000Z", "2027-01-04T16:00:00.000Z"


@pytest.mark.parametrize(
    ("snapshots", "message", "resets_at"),
    [
        ([snapshot(100, EVENING), snapshot(5, "2027-01-05T00:00:00Z", "spark")], "", EVENING),
        ([snapshot(100, PAST)], "", None),
        ([snapshot(40, EVENING)], "Quota exceeded.", None),
        ([snapshot(97, EVENING)], "Or try again at 8:13 PM.", EVENING),
        ([], "Try again at 8:13 PM.", "2027-01-04T19:13:59.000Z"),
        ([], "Try again at Jan 9th, 2027 12:05 AM.", "2027-01-08T23:05:59.000Z"),
        ([], "Try again at Jan 99th, 2027 1:05 AM.", None),
        ([], "Try again in 2 hours.", "2027-01-04T19:00:00.000Z"),
    ],
)
def test_a_limit_ends_when_its_error_or_its_full_window_says(
    tmp_path, snapshots, message, resets_at
):
    error = {"message": message, "codex_error_info": "usage_limit_exceeded"}
    rows = *codex_start("c"), codex_count(9000), *snapshots, codex("event_msg", type="task_started")
    rows += (codex("event_msg", type="task_complete", error=error),)
    an_hour_east = tmp_path / "rollout-2027-01-04T18-00-00-c.jsonl"
    events = replay_file(put(an_hour_east, lines(*(row | {"timestamp": NOW} for row in rows))))
    assert pick(events[-1], "activity", "resets_at") == ("limited", resets_at)


def test_a_model_with_no_published_price_is_unpriced_and_a_budget_charges_its_familys():
    path = CASES / "codex-spark.jsonl"
    assert pick(replay_file(path)[-1]["spend"], "usd", "unpriced") == (0, 100_100)
    [charge] = charges(*path.read_bytes().splitlines())
    price_of, at = PriceBook().price_of, to_seconds(charge.time)
    family = price_of(Product("gpt-5.3-codex")).of(charge.usage, at)
    assert price_of(charge.product).of(charge.usage, at) == pytest.approx(family)


@pytest.mark.parametrize(
    ("release", "downloaded", "tier"),
    [
        ("0.177.4", [], "standard"),
        ("0.177.4", [{"slug": "gpt-5.4", "service_tiers": [{"id": "priority"}]}], "priority"),
        ("0.156.0", [], "priority"),
    ],
)
def test_the_fast_tier_is_not_charged_where_codex_does_not_send_it(
    tmp_path, release, downloaded, tier
):
    text = (CASES / "rollout-codex-fast.jsonl").read_text()
    text = text.replace("gpt-5.6-sol", "gpt-5.4").replace("0.177.4", release)
    put(tmp_path / "models_cache.json", {"models": downloaded})
    found = charges_in(AGENTS["codex"], put(tmp_path / "sessions/rollout-c.jsonl", text))
    assert [spent.product.tier for spent in found] == [tier, tier]
