"""What a client's own total adds to the rows: at which prices, and for whom."""

import pytest

from hydrad.spend.side_calls import ClientTotal, SideCalls, Subagents
from tests.rig.home import put
from tests.rig.replay import final, replay_file
from tests.rig.transcripts import SONNET, append, boundary, call, prompt

BEGAN = 1.8e9
ROW = 0.030  # dollars, as `response` costs on Sonnet
GUESS = 0.090  # for a compaction after it


def response(second, model=SONNET, **fields):
    usage = {"input_tokens": 0, "cache_read_input_tokens": 100_000, "output_tokens": 0}
    return call(100_000, model, usage=usage, at=BEGAN + second, **fields)


def compacting(second, **fields):
    made = response(second, **fields)
    return made, boundary() | {"timestamp": made["timestamp"]}


def total(usd, *models, **fields):
    usage = {model: {} for model in models}
    stated = {"totalCostUSD": usd, "startTime": BEGAN * 1000, "modelUsage": usage}
    return {"type": "cost-state", **stated, **fields}


def side_usd(path):
    return pytest.approx(replay_file(path)[-1]["spend"]["side_usd"])


@pytest.mark.parametrize(("model", "guess"), [(SONNET, 0.004), ("mine", 0.004), ("unheard-of", 0)])
def test_a_total_at_other_prices_than_ours_leaves_the_guess(home, model, guess):
    price = {"input": 0, "output": 1}
    put(home.registry, {"models": [{"id": id, "price": price} for id in (SONNET, "mine")]})
    spend = final(*compacting(1, model=model), total(5))["spend"]
    assert spend["side_usd"] == pytest.approx(guess)


@pytest.mark.parametrize(
    "rows",
    [
        [response(2, "deepseek-chat"), response(3), total(5)],
        [total(5, SONNET, "deepseek-chat")],
        [total(5, SONNET, hasUnknownModelCost=True)],
    ],
)
def test_a_model_that_the_client_misprices_adds_nothing_and_undoes_no_earlier_total(rows):
    spend = final(response(1), total(ROW + 0.25, SONNET), *rows)["spend"]
    assert spend["side_usd"] == pytest.approx(0.25)


@pytest.mark.parametrize("model", ["unheard-of", "deepseek-chat"])
def test_a_subagent_that_the_client_misprices_is_not_charged_again_as_a_side_call(home, model):
    append(home.path / "s/subagents/agent-a.jsonl", response(2, model))
    assert side_usd(append(home.path / "s.jsonl", *compacting(1), total(5))) == GUESS


@pytest.mark.parametrize(("models", "expected"), [([SONNET], 0.01), (["unheard-of"], GUESS)])
def test_a_subagents_compaction_counts_once_with_its_parent(home, models, expected):
    subagent = append(home.path / "s/subagents/agent-a.jsonl", *compacting(2))
    main = append(home.path / "s.jsonl", response(1), total(2 * ROW + 0.01, *models))
    assert (side_usd(main), side_usd(subagent)) == (expected, 0)


def test_a_correction_takes_back_a_subagents_estimate_once_and_for_good():
    side = SideCalls("claude", rows_usd=0.5, first_row_at="1")
    side.take_total(ClientTotal(1.25, "1", 1, True), "2")
    assert side.settle(Subagents(usd=0.5, estimated=2), "s", 2).amount.usd == 0.25 - 2
    side.take_total(ClientTotal(9, "1", 2, True), "3")
    mispriced = Subagents(usd=0.75, estimated=3, has_clients_prices=False)
    assert side.settle(mispriced, "s", 3).amount.usd == 0.25 - 2


@pytest.mark.parametrize(("parent", "expected"), [("p", 0.01), ("gone", GUESS), ("../x/p", GUESS)])
def test_a_fork_goes_on_from_the_total_that_its_parent_had_then(home, parent, expected):
    later = prompt(at=BEGAN + 9), response(10), total(2)
    append(home.path / "x/p.jsonl", response(1), total(0.5), response(2), total(1), *later)
    copy = response(2, sessionId="f", requestSessionId=parent)
    fork = append(home.path / "x/f.jsonl", copy, *compacting(5), total(1 + ROW + 0.01))
    assert side_usd(fork) == expected
