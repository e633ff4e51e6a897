"""Standing budgets in the engine, with the time passed in: midnights, zones and prices."""

from contextlib import closing
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hydrad.budget.standing import StandingBudget
from hydrad.config.settings import Settings
from hydrad.spend.periods import period_at
from hydrad.windows import Windows
from tests.rig.engine import BEGAN, World
from tests.rig.home import Home

HOUR = 3600
ZONES = "UTC", "Europe/Berlin", "America/Santiago", "Asia/Kathmandu", "Australia/Lord_Howe"
BUDGETS = [StandingBudget(per, per, {"max_tokens": 250}) for per in ("day", "week", "month")]
BUDGETS += [StandingBudget("own", "session", {"max_tokens": 250})]


@pytest.fixture
def world(home):
    with closing(World(home)) as world:
        yield world


def second_of(text, zone):
    return datetime.fromisoformat(text).replace(tzinfo=ZoneInfo(zone)).timestamp() - BEGAN


def configure(world, zone, second):
    world.engine.configure(Settings(budgets=BUDGETS, timezone=zone), Windows(), world.now(second))
    world.engine.process(world.now(second))


def daily(world, second):
    world.engine.process(world.now(second))
    return world.engine.budgets.records()[0]


def test_a_day_of_23_hours_renews_at_its_own_midnight_and_an_extension_goes_with_it(world):
    began = second_of("2027-03-28T00:00", "Europe/Berlin")
    configure(world, "Europe/Berlin", began)
    world.read("s", "a", dated=began, second=began, tokens=400)
    world.engine.budgets.extend("day", None, {"max_tokens": 100}, world.now(began))
    assert daily(world, began + 23 * HOUR - 1)["state"] == "spent"
    renewed = daily(world, began + 23 * HOUR)
    assert (renewed["state"], renewed["limits"]) == ("ok", {"max_tokens": 250})
    events = [x for x in world.events if x["type"] == "budget" and x["name"] == "day"]
    assert [(x["from"], x["to"]) for x in events] == [("ok", "spent"), ("spent", "ok")]


def test_a_new_zone_or_a_clock_that_is_set_back_frees_and_binds_at_once(world):
    late = second_of("2027-01-20T22:30", "UTC")
    configure(world, "UTC", late)
    world.read("s", "a", dated=late, second=late, tokens=300)
    assert daily(world, late + HOUR)["state"] == "spent"
    configure(world, "Europe/Berlin", late + HOUR)
    assert daily(world, late + HOUR)["state"] == "ok"
    world.clock_step = -HOUR
    assert daily(world, late + HOUR)["state"] == "spent"


_MOVES = st.one_of(
    st.tuples(st.just("spend"), st.sampled_from(["s", "s/sub", "t"]), st.integers(-60, 2)),
    st.tuples(st.just("wait"), st.integers(1, 200)),
    st.tuples(st.just("zone"), st.sampled_from(ZONES)),
    st.tuples(st.sampled_from(["commit", "prune"])),
)


@settings(max_examples=60)
@given(moves=st.lists(_MOVES, max_size=25))
def test_a_budget_always_has_the_plain_sum_of_its_charges(tmp_path_factory, moves):
    second, zone, charges = second_of("2027-03-26T20:00", "UTC"), "UTC", []
    with closing(World(Home(tmp_path_factory.mktemp("home")))) as own:
        configure(own, zone, second)
        for kind, *details in moves:
            if kind == "spend":
                charges.append((details[0], dated := second + details[1] * HOUR / 4))
                own.read(details[0], f"key {len(charges)}", dated, second)
            elif kind == "wait":
                second += details[0] * HOUR / 4
            elif kind == "zone":
                configure(own, zone := details[0], second)
            elif kind == "prune":
                own.engine.budgets.prune()
            own.engine.process(
                own.now(second), commit="everything" if kind == "commit" else "later"
            )
            for budget, record in own.engine.budgets.covering(own.session("s", second)):
                if budget.per == "session":
                    count = sum(name != "t" for name, _ in charges)
                else:
                    start, end = period_at(BEGAN + second, budget.per, ZoneInfo(zone))
                    count = sum(start <= BEGAN + dated < end for _, dated in charges)
                assert record["counters"]["tokens"] == 100 * count
