"""`hydrad spend`, the whole command: on a day's work, and on a year of a million responses."""

import json
import sqlite3
import time
from contextlib import closing

from tests.bench.measure import in_turns, scratch_home, timed, took
from tests.rig.home import put
from tests.rig.transcripts import append, call

RESPONSES, SESSIONS, PROJECTS = 1_000_000, 5_000, 20
YEAR = 364 * 86_400

SPENDERS = f"""
    WITH RECURSIVE numbers(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers LIMIT {SESSIONS})
    INSERT INTO spenders (id, agent, session, project)
    SELECT n, 'claude-code', hex(randomblob(18)), '/home/user/project-' || (n % {PROJECTS})
    FROM numbers
"""
# The sessions begin at all hours. Each has a response every 30 seconds, from two models in turn.
CHARGES = f"""
    WITH RECURSIVE numbers(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers LIMIT {RESPONSES})
    INSERT INTO charges
    SELECT n / :each, at - n / :each * {YEAR // SESSIONS} - n % :each * 30, random(), product, kind,
           input, cache_write, cache_read, output, cache_write_1h, searches, stated_usd,
           nanodollars, basis
    FROM numbers CROSS JOIN (SELECT row_number() OVER () AS turn, * FROM charges)
    WHERE turn = n % 2 + 1
"""


def start_history(home):
    append(home.projects / "p/s.jsonl", call(20_000), call(30_000, "claude-opus-4-6"))
    timed(home, "hydrad", "spend")


def multiply_history(home):
    """Turn the two responses of `start_history` into a year of them."""
    with closing(sqlite3.connect(home.state / "state.db")) as database, database:
        database.execute(SPENDERS)
        database.execute(CHARGES, {"each": RESPONSES // SESSIONS})


def a_year_of_a_million(_transcripts):
    with scratch_home() as small, scratch_home() as large:
        start_history(small)
        start_history(large)
        multiply_history(large)
        found = timed(large, "hydrad", "spend", "--since", "365d", "--json")[1].splitlines()
        assert sum(json.loads(row)["responses"] for row in found) == RESPONSES + 2

        yield _row("`spend`, a small report", small)
        year = "--since", "365d"
        yield _row(f"`spend`, a year of {RESPONSES:,} responses by day", large, *year)
        yield _row("The same by project and model", large, *year, "--by", "project,model")
        put(large.settings, "timezone: Asia/Kathmandu")
        yield _row("The same by day, in a zone of +05:45", large, *year)


def _row(work, home, *options):
    def report():
        return timed(home, "hydrad", "spend", *options)[0]

    [alone] = in_turns(15, report)
    home.serve()
    time.sleep(0.5)
    [served] = in_turns(15, report)
    home.stop()
    return work, f"{took(served)}; with no daemon {took(alone)}", ""
