"""The engine by itself: rows in, events out. It has no socket and no clock, and nothing waits."""

from contextlib import closing

import pytest

from hydrad.daemon.engine import Row
from hydrad.runs.endings import Exit
from hydrad.sessions.lifecycle import Input
from hydrad.sessions.observations import Tool
from hydrad.system.times import to_text
from tests.rig.engine import World


@pytest.fixture
def world(home):
    with closing(World(home)) as world:
        yield world


def tokens(opened):
    return opened.run.allowance.counters.get("tokens", 0)


def test_a_row_moves_its_session_then_its_budget_and_is_stored_before_it_is_sent(world):
    world.join("s", world.start(1, limits={"max_tokens": 99}), 2)
    world.read("s", "a", dated=3, second=3)
    assert [event["type"] for event in world.events] == ["run_started", "mode", "limit_exceeded"]
    assert (world.events[1]["spend"]["tokens"], world.events[2]["sessions"]) == (100, ["s"])
    assert world.stored_seqs == [3, 3, 3]


def test_a_response_that_grows_is_charged_only_what_it_has_gained(world):
    world.join("s", opened := world.start(1), 1)
    for size in 100, 300, 200, 300:
        world.read("s", "a", dated=2, second=2, tokens=size)
    assert (tokens(opened), world.session("s").session.spend.tokens) == (300, 300)


def test_a_late_row_is_charged_to_the_run_of_its_own_time(world):
    first, second = world.start(1), world.start(1)
    world.join("s", first, 2)
    world.join("s", second, 4)
    for key, dated, size in ("past", 1, 1), ("a", 3, 10), ("b", 5, 100):
        world.read("s", key, dated, second=6, tokens=size)
        world.read("s/helper", f"{key}'", dated, second=6, tokens=size)
    assert (tokens(first), tokens(second)) == (20, 200)


def test_a_late_row_of_an_ended_child_still_counts_for_its_parent(world):
    parent = world.start(1)
    world.join("s", child := world.start(1, parent=parent.run.id), 2)
    world.engine.end_run(child, Exit(0), world.now(4))
    world.read("s", "a", dated=3, second=5)
    world.read("s", "b", dated=5, second=5)
    assert (tokens(child), tokens(parent)) == (0, 100)


def test_a_session_leaves_its_run_when_it_ends_but_not_when_its_file_is_missing(world):
    world.join("s", opened := world.start(1), 1)
    world.read("s", "a", dated=2, second=2)
    for second, inputs in (
        (3, [Input.SOURCE_LOST, Input.GRACE_OVER]),
        (5, [Input.SPOKE, Input.DIED]),
    ):
        for input in inputs:
            world.engine.sessions.advance(world.session("s"), input, world.now(second))
        world.engine.process(world.now(second))
        world.read("s", f"after {second}", dated=second + 1, second=second + 1)
    assert tokens(opened) == 200


def test_a_copy_that_is_read_first_does_not_keep_a_response_from_its_run(world):
    world.join("s", opened := world.start(1), 1)
    for name in "copy", "s", "copy":
        world.read(name, "a", dated=2, second=3)
    spends = [world.session(name).session.spend.tokens for name in ("s", "copy")]
    assert (tokens(opened), spends) == (100, [100, 0])


def test_what_a_subagent_pays_shows_that_its_parents_answers_are_not_free(world):
    world.join("s", opened := world.start(1), 1)
    world.read("s/skill", "a", dated=2, second=2)
    assert opened.run.members["s"].has_paid


def test_a_clock_that_is_set_back_lets_no_response_escape(world):
    world.join("s", opened := world.start(1), 2)
    world.engine.process(world.now(2))
    world.clock_step = -3600
    world.read("s", "a", dated=3, second=3)
    assert tokens(opened) == 100


@pytest.mark.parametrize(("dated", "clock_step", "counts"), [(2, 0, False), (4, -3600, True)])
def test_a_loop_counts_if_it_happened_while_its_session_was_in_the_run(
    world, dated, clock_step, counts
):
    world.join("s", opened := world.start(1, limits={"max_repeats": 3}), 3)
    world.engine.process(world.now(3))
    world.clock_step = clock_step
    for key in "abcde":
        world.read("s", key, dated, second=5)
        result = Tool(to_text(world.now(dated).wall), 1, 1)
        world.engine.process(world.now(5), [Row(world.session("s"), [result], world.now(5))])
    world.engine.sessions.read_to_end(world.session("s"), world.now(5))
    world.engine.process(world.now(5))
    assert opened.run.refuses == counts


def test_a_deadline_sets_the_alarm_and_passes_only_at_its_time(world):
    opened = world.start(1, limits={"timeout": 5})
    world.engine.process(world.now(5.9))
    assert (set(world.alarms), opened.run.refuses) == ({6}, False)
    world.engine.process(world.now(6))
    assert world.events[-1]["limit"] == "deadline"
