"""What holds of the forecast after any observations."""

import math

import msgspec
from hypothesis import given
from hypothesis import strategies as st

from hydrad.sessions.forecast import Forecaster
from hydrad.sessions.observations import Call, Compaction, Input, Level, Observation, Output
from hydrad.system.times import to_text

times = st.sampled_from(["", "soon", *(to_text(1.8e9 + s) for s in (0, 1, 30, 9999))])
counts = st.integers(0, 5000) | st.integers(0, 300_000) | st.integers(0, 10**12)
sessions = st.lists(
    st.builds(Call, times, counts.filter(bool))
    | st.builds(Output, times, counts, counts, st.none() | st.just("tool"), st.booleans())
    | st.builds(Input, times, counts, st.integers(0, 3), st.booleans(), st.booleans())
    | st.builds(Level, times, counts)
    | st.builds(Compaction, times),
    max_size=30,
)


def after(forecaster: Forecaster, seen: Observation) -> Forecaster:
    match seen:
        case Call():
            forecaster.call(seen)
        case Output():
            forecaster.output(seen)
        case Input():
            forecaster.input(seen)
        case Level():
            forecaster.level(seen.used)
        case _:
            forecaster.restart()
    return forecaster


@given(sessions, st.integers(1, 2_000_000), st.integers(0, 100_000))
def test_any_forecast_is_coherent(seen: list[Observation], line: int, more: int) -> None:
    forecaster = Forecaster(3.0)
    for observation in seen:
        now = after(forecaster, observation).forecast(line)
        roomier = forecaster.forecast(line + more)
        assert now["next_used"] >= forecaster.used
        assert 0 <= roomier["risk"] <= now["risk"] <= 1
        if (calls := now["calls_left"]) is not None:
            assert 0 <= calls <= (roomier["calls_left"] or math.inf)
            assert now["risk"] > 0.49 if calls <= 3 else now["risk"] < 0.5


@given(sessions)
def test_a_checkpoint_anywhere_changes_nothing(seen: list[Observation]) -> None:
    straight, resumed = Forecaster(3.0), Forecaster(3.0)
    for observation in seen:
        saved = msgspec.json.encode(after(resumed, observation))
        resumed = msgspec.json.decode(saved, type=Forecaster)
        assert resumed.forecast(200_000) == after(straight, observation).forecast(200_000)
