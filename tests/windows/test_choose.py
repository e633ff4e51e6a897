"""Which clue decides the window, and for how long."""

from typing import get_args

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from hydrad.daemon.sessions.tracked import restore_evidence, store_evidence
from hydrad.sessions.clues import Ceiling, Clue, Named, Shown, Size, Trigger, Window
from hydrad.sessions.evidence import CHOICE_LASTS, MAX_CLUES, Evidence, is_placeholder
from hydrad.store.tables.sessions import StoredEvidence
from hydrad.windows.choose import choose

TRIGGER = Trigger(reserve=20_000, margin=13_000)
MILLION = 1_000_000
BIG = Size("expected", 400_000, "registry", TRIGGER, MILLION, MILLION, setup="plain", model="big")
SMALL = Size("expected", 200_000, "registry", TRIGGER, model="small")


def session(*clues, first_call=30_000):
    evidence = Evidence()
    for clue in Named("called", model="big"), BIG, SMALL, Ceiling(MILLION, model="big"), *clues:
        evidence.add(clue)
    call(evidence, first_call)
    return evidence


def call(evidence, used, model="big"):
    evidence.add(Named("called", model=model))
    return evidence.saw_call(used, choose(evidence).size)


def shown(used, pct):
    return Shown.percentage("big", used, pct)


def test_with_no_size_there_is_no_choice():
    assert choose(Evidence()) is None


@given(st.permutations(range(4)), st.integers(0, 4))
def test_the_highest_clue_decides_whatever_the_order(order, present):
    ranked = [
        (Size("answered", 300_000, model="big"), "client"),
        (shown(100_000, 40), "client"),
        (Size("stated", 220_000, model="big"), "client"),
        (Size("config", 128_000, "config"), "config"),
    ]
    window = choose(session(*(ranked[n][0] for n in order if n < present)))
    assert window.size == [400_000, 300_000, 250_000, 220_000, 128_000][present]
    assert window.source == (ranked[present - 1][1] if present else "registry")


def test_an_answer_gives_the_exact_size_among_those_that_fit_a_percentage():
    assert (
        choose(session(shown(100_000, 40), Size("answered", 250_500, model="big"))).size == 250_500
    )


def test_percentages_narrow_the_window_and_a_later_call_can_overturn_them():
    evidence = session(shown(10_000, 4), shown(184_000, 80))
    assert choose(evidence) == Window(230_000, "client", 197_000)
    evidence.add(shown(185_000, 19))
    assert choose(evidence).size == MILLION


@pytest.mark.parametrize("news", ["before", "after", "never"])
def test_the_percentage_just_after_a_resume_moves_nothing(news):
    evidence = session(shown(165_000, 83))
    if news == "before":
        evidence.saw_restart()
    for _ in range(2):
        evidence.add(shown(165_000, 17))
        assert choose(evidence).size == 200_000
        if news == "after":
            evidence.saw_restart()


def test_after_a_switch_the_models_whole_window_counts_only_from_the_next_call():
    evidence = session()
    evidence.saw_switch(Named("chosen", model="big"))
    evidence.add(shown(330_000, 33))
    assert choose(evidence).size == 400_000
    evidence.add(shown(331_000, 33))
    assert choose(evidence).size == MILLION


def test_a_model_for_one_turn_does_not_displace_the_chosen_one():
    evidence = session()
    for n in range(10):
        evidence.add(Named("chosen", model="big"))
        call(evidence, 160_000 + n, "small")
        assert choose(evidence).size == 400_000


def test_a_choice_that_nothing_renews_gives_way_to_the_calls():
    evidence = session(Named("chosen", model="big"))
    asked_to_choose = [call(evidence, 40_000, "small") for _ in range(CHOICE_LASTS)]
    assert (asked_to_choose[-1], choose(evidence).size) == (True, 200_000)


def test_an_id_that_may_have_lost_its_suffix_does_not_replace_the_whole_one():
    evidence = Evidence()
    evidence.add(Named("called", model="big[1m]"))
    evidence.add(Named("called", exact=False, model="big"))
    assert evidence.named().model == "big[1m]"


@pytest.mark.parametrize("clue", [shown(100_000, 50), Size("answered", 200_000, model="big")])
def test_a_learnt_window_lasts_until_the_set_up_changes(clue):
    evidence = session(clue)
    call(evidence, 50_000, "small")
    evidence.saw_compaction()
    evidence = evidence.taught()
    evidence.saw_restart()
    call(evidence, 50_000)
    assert choose(evidence).size == 200_000
    evidence.add(replace(BIG, size=300_000, setup="300k"))
    assert choose(evidence).size == 300_000


def test_a_subagent_shares_what_its_parent_learns_at_any_time_of_the_same_model():
    parent, child = session(), session()
    parent.add(shown(60_000, 30))
    assert choose(child, parent).size == 200_000
    parent.add(shown(90_000, 30))
    call(child, 50_000, "small")
    assert choose(child, parent) == Window(200_000, "registry", 167_000)


@pytest.mark.parametrize(
    ("first_call", "size"), [(183_000, 400_000), (330_000, 693_000), (600_000, MILLION)]
)
def test_a_large_first_call_widens_the_window(first_call, size):
    window = choose(session(first_call=first_call))
    assert (window.size, window.compacts_at) == (size, size - 33_000)


@pytest.mark.parametrize("end", [Evidence.saw_restart, Evidence.saw_compaction])
def test_a_widened_window_is_one_conversations_own(end):
    evidence = session(shown(330_000, 48), first_call=330_000)
    assert choose(session(), evidence).size == 400_000
    end(evidence)
    assert choose(evidence).size == 400_000


@pytest.mark.parametrize(
    ("event", "size"), [(Evidence.saw_compaction, 533_000), (Evidence.saw_restart, 400_000)]
)
def test_a_large_call_widens_it_after_a_compaction_but_not_after_a_resume(event, size):
    evidence = session()
    event(evidence)
    call(evidence, 250_000)
    assert choose(evidence).size == size


def test_a_call_outgrows_a_guess_but_not_an_answer():
    guessed, answered = session(), session(Size("answered", 400_000, model="big"))
    for evidence in guessed, answered:
        assert call(evidence, 450_000)
        call(evidence, 50_000)
    assert (choose(guessed), choose(answered).size) == (
        Window(MILLION, "inferred", 967_000),
        400_000,
    )


@pytest.mark.parametrize(
    ("trigger", "window", "point"),
    [
        (Trigger(20_000, 13_000, share=0.4), MILLION, 392_000),
        (Trigger(20_000, 13_000, share=0.99), MILLION, 967_000),
        (Trigger(share=90 / 95), 258_400, 244_800),
        (Trigger(share=90 / 95, limit=120_000), 258_400, 120_000),
        (Trigger(share=90 / 95, limit=255_000), 258_400, 244_800),
    ],
)
def test_the_compaction_point_is_the_one_measured_on_the_clients(trigger, window, point):
    evidence = session(replace(BIG, trigger=trigger), Size("stated", window))
    assert choose(evidence).compacts_at == point


def test_the_users_own_size_takes_the_compaction_point_with_it():
    assert choose(session(Size("config", 128_000, "config"))) == Window(128_000, "config", 95_000)


def test_a_placeholder_is_told_from_a_rewind():
    assert [is_placeholder(used, smallest_call=30_000) for used in (100, 30_000)] == [True, False]


def test_the_clues_are_bounded_and_those_of_the_model_in_force_stay():
    evidence = session(shown(100_000, 50))
    for n in range(100):
        evidence.add(Ceiling(n + 1, model=f"other-{n}"))
    assert (len(evidence.clues), choose(evidence).size) == (MAX_CLUES, 200_000)


_MODELS, _SIZES = st.sampled_from(["big", "small"]), st.integers(1, 2 * MILLION)
_CLUES = st.one_of(
    st.builds(Shown.percentage, _MODELS, _SIZES, st.integers(0, 120)),
    st.builds(Named, st.sampled_from(["chosen", "called"]), model=_MODELS),
    st.builds(Size, st.sampled_from(["stated", "answered"]), _SIZES, model=_MODELS),
    st.builds(Ceiling, _SIZES, model=_MODELS),
)


@given(st.lists(_CLUES))
def test_any_clues_give_a_window_and_survive_storage(clues):
    evidence = session(*clues)
    encoded = msgspec.json.encode(store_evidence(evidence))
    stored = restore_evidence(msgspec.json.decode(encoded, type=StoredEvidence))
    assert stored == evidence
    assert choose(stored).size > 0


def test_the_stored_names_of_the_clues_change_only_with_a_migration():
    stored = {x.__name__: " ".join(x.__struct_fields__) for x in (*get_args(Clue), Trigger)}
    assert stored == {
        "Named": "kind spelling exact model at",
        "Size": "kind size source trigger widens_to if_outgrown lowered_to may_be_lower setup "
        "model at",
        "Shown": "used low high model at",
        "Ceiling": "size model at",
        "Outgrown": "used model at",
        "Opening": "fixed model at",
        "Pause": "used model at",
        "Trigger": "reserve margin share limit",
    }
