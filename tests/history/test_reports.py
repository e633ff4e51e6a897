"""Reports from a store, against a plain sum over its charges."""

import sqlite3
from collections import defaultdict
from contextlib import closing
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from hydrad.errors import BadQuery
from hydrad.history.reports import days, stored, team
from hydrad.history.reports.query import Query, Scope
from hydrad.protocol.days import QUARTER
from hydrad.protocol.spend import KEYS
from hydrad.spend.periods import FOREVER, Span
from hydrad.spend.rates import Product
from hydrad.spend.totals import Totals
from hydrad.store import schema
from hydrad.store.tables.charges import BASES, CHARGES, KINDS, StoredCharge

# Midnights that begin a day of 23, 23.5 or 25 hours, or that are not on a whole hour.
MIDNIGHTS = [
    datetime(*day, tzinfo=ZoneInfo(zone))
    for zone, day in [
        ("Europe/Berlin", (2027, 3, 28)),
        ("Europe/Berlin", (2027, 10, 31)),
        ("America/Havana", (2026, 11, 1)),
        ("America/St_Johns", (2027, 3, 14)),
        ("Australia/Lord_Howe", (2026, 10, 4)),
        ("Pacific/Chatham", (2027, 4, 4)),
        ("Asia/Kathmandu", (2027, 2, 1)),
    ]
]
SPENDERS = [  # id, agent, session, parent, project
    (0, "a", "main", None, "/one"),
    (1, "a", "main/sub", "main", "/one"),
    (2, "b", "other", None, "/it's; --"),
    (3, "b", "nowhere", None, None),
]
MODELS = "", "small", "large"
RUNS = {"r1": ("night", None), "r2": ("step", "r1")}  # each one's name and parent

# Seconds from the midnight: around it, and around the next one.
offsets = st.builds(
    lambda hours, seconds: hours * 3600 + seconds,
    st.sampled_from([0, 23, 23.5, 24, 25, -24, 24 * 40]),
    st.sampled_from([0, -0.001, 0.001]) | st.integers(-2000, 2000),
)
charges = st.builds(
    StoredCharge,
    spender=st.integers(0, len(SPENDERS) - 1),
    at=offsets,
    id=st.integers(0, 30),  # so that some replace others
    product=st.integers(0, len(MODELS) - 1),
    kind=st.sampled_from([0, 0, 0, *range(len(KINDS))]),
    basis=st.integers(0, len(BASES) - 1),
    nanodollars=st.integers(1, 10**10),
    stated_usd=st.none(),
    **dict.fromkeys(StoredCharge.__struct_fields__[5:11], st.integers(1, 10**6)),
)
scopes = st.sampled_from(
    [
        *[Scope()] * 4,
        Scope(project="/it's; --"),
        Scope(agent="a", model="small"),
        Scope(session="main"),
        Scope(run="night"),
        Scope(run="r2"),
    ]
)


def store_with(written, deleted, edges):
    """`main` is in the run r1 from the first edge to the second, and in r2 from the third on."""
    schema.create(db := sqlite3.connect(":memory:"))
    db.executemany("INSERT INTO spenders VALUES (?, ?, ?, ?, NULL, ?)", SPENDERS)
    db.executemany("INSERT INTO products (id, model) VALUES (?, ?)", enumerate(MODELS))
    for run, (name, parent) in RUNS.items():
        db.execute("INSERT INTO ended_runs VALUES (?, ?, ?, '', '', '', '{}')", [run, name, parent])
    memberships = [(edges[0], "r1", edges[1]), (edges[2], "r2", None)]
    db.executemany("INSERT INTO memberships VALUES ('main', ?, ?, 'a', NULL, ?)", memberships)
    db.executemany(CHARGES.upsert, map(CHARGES.encode, written))
    db.execute("DELETE FROM charges WHERE id = ?", [deleted])
    return db


def plain_sums(kept, query, edges):
    totals, responses = defaultdict(Totals), defaultdict(int)
    for charge in kept:
        _, agent, session, parent, project = SPENDERS[charge.spender]
        run = "r2" if charge.at >= edges[2] else "r1" if edges[0] <= charge.at <= edges[1] else None
        day = datetime.fromtimestamp(charge.at, query.zone).date()
        keys = {
            "day": str(day),
            "week": str(day - timedelta(day.weekday())),
            "month": f"{day:%Y-%m}",
            "project": project,
            "agent": agent,
            "model": MODELS[charge.product] or None,
            "session": session,
            "run": run if agent == "a" else None,
        }
        names = {key: [value] for key, value in keys.items()} | {"session": [session, parent]}
        names["run"] = {None: [], "r1": ["night"], "r2": ["r2", "night"]}[keys["run"]]
        wanted = (value in [None, *names[key]] for key, value in query.scope._asdict().items())
        if query.span.start <= charge.at < query.span.end and all(wanted):
            group = tuple(keys[key] for key in query.by)
            totals[group].add(charge.charge(session, Product("")))
            responses[group] += KINDS[charge.kind] == "response"
    return {x: {"responses": responses[x], **totals[x].record()} for x in totals}


def by_group(reply):
    rows = {tuple(row.pop(key) for key in reply["by"]): row for row in reply["rows"]}
    assert len(rows) == len(reply["rows"])
    return rows


@settings(max_examples=300)
@given(
    st.sampled_from(MIDNIGHTS),
    st.lists(charges, min_size=5, max_size=25),
    st.lists(st.sampled_from(KEYS[:-1]), unique=True, max_size=3),
    st.tuples(st.none() | offsets, st.none() | offsets),
    scopes,
    st.lists(offsets, min_size=3, max_size=3, unique=True).map(sorted),
)
def test_every_grouping_is_the_sum_of_its_charges(midnight, written, by, bounds, scope, edges):
    zero, (start, end) = midnight.timestamp(), bounds
    written, edges = [replace(x, at=zero + x.at) for x in written], [zero + x for x in edges]
    kept = {charge.id: charge for charge in written if charge.id != written[0].id}.values()
    span = Span(0 if start is None else zero + start, FOREVER if end is None else zero + end)
    query = Query(tuple(by), span, scope, midnight.tzinfo)
    with closing(store_with(written, written[0].id, edges)) as db:
        assert by_group(stored.report(db, query, zero)) == plain_sums(kept, query, edges)
        sent = days.totals_on(db, [date.fromisoformat(day) for day in days.stamps(db)])
    if span.start < span.end and span.start // QUARTER == span.end // QUARTER:
        with pytest.raises(BadQuery, match="quarters of an hour"):
            team.in_whole_quarters(query)
        return
    query = team.in_whole_quarters(query)
    assert by_group(team.report(sent + sent, query, zero)) == plain_sums(kept, query, edges)
