"""Playing transcripts through the pipeline, to see what was forecast before each call."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from hydrad.agents import AGENTS, writer_of
from hydrad.agents.interface.seen import SeenIds
from hydrad.context.mode import Mode
from hydrad.prices.book import PriceBook
from hydrad.protocol.hooks import Identity
from hydrad.sessions.coefficients import Coefficients
from hydrad.sessions.observations import Call, Compaction, Observation
from hydrad.sessions.pipeline import Pipeline
from hydrad.sources.interface import parse
from hydrad.system.times import Now

NEVER = 10**12  # a window that no session fills


class Transcript(NamedTuple):
    agent: str
    owner: str
    rows: list[Sequence[Observation]]


class State(NamedTuple):
    """A session at one moment."""

    used: int
    next_used: int
    typical: float
    stage: int
    mode: Mode
    hydra_risk: float
    risk: float
    calls_left: int | None


class Step(NamedTuple):
    """A model call, and the last state of each stage that led to it, in order."""

    states: list[State]
    used: int


Stretch = list[Step]  # from one compaction to the next
Replays = list[tuple[str, int, Stretch]]  # with the owner and the window


def read(folder: Path) -> Iterator[Transcript]:
    for path in sorted(folder.rglob("*.jsonl")):
        lines = path.read_bytes().splitlines()
        agent = writer_of(lines[:8])
        identity = agent.layout.owner(str(path), lines[:8])
        if identity and not identity.parent:
            rows = parse(agent.reader(), SeenIds(), lines, 1)
            yield Transcript(agent.name, path.parent.name, [row for _, row in rows if row])


def replay(transcripts: list[Transcript], window: int, fitted: Coefficients) -> Replays:
    pipeline = Pipeline(lambda session: (window, "config"), PriceBook().price_of, "combined")
    return [(t.owner, window, s) for t in transcripts for s in stretches(t, pipeline, fitted)]


def stretches(
    transcript: Transcript, pipeline: Pipeline, fitted: Coefficients
) -> Iterator[Stretch]:
    session = AGENTS[transcript.agent].new_session(Identity(""))
    forecaster, stretch, states = session.forecaster, [], {}
    forecaster.coefficients = fitted
    for row in transcript.rows:
        pipeline.observe(session, row, Now(0, 0))
        kinds = set(map(type, row))
        if Compaction in kinds:
            yield stretch
            stretch, states = [], {}
        elif Call in kinds and states:
            stretch.append(Step(list(states.values()), session.used))
            states = {}
        # Once early input has come, the call to predict has been made; it is just not logged.
        if session.forecast and session.source == "real" and not forecaster.early_bytes:
            ahead, stage = session.forecast, forecaster.stage
            states.pop(stage, None)
            states[stage] = State(
                *(session.used, ahead["next_used"], forecaster.typical, stage),
                *(session.mode, session.risk, ahead["risk"], ahead["calls_left"]),
            )
    yield stretch
