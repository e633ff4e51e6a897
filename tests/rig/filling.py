"""Filling the history, and what the store then holds."""

import os
import sqlite3
from contextlib import closing

from hydrad.history.filling.alone import fill
from hydrad.store.tables.charges import BASES, KINDS

SPEND = "hydrad", "spend", "--since", "all", "--json"
_SUMS = f"""
    SELECT count(*) FILTER (WHERE response), total(input) FILTER (WHERE response),
        total(cache_write) FILTER (WHERE response), total(cache_read) FILTER (WHERE response),
        total(output) FILTER (WHERE response),
        total(nanodollars) FILTER (WHERE response AND basis != {BASES.index("guess")}),
        total(nanodollars) FILTER (WHERE NOT response)
    FROM (SELECT *, kind = {KINDS.index("response")} AS response FROM charges)
"""


def query(home, statement):
    uri = f"{(home.state / 'state.db').as_uri()}?mode=ro"
    with closing(sqlite3.connect(uri, uri=True)) as database:
        return database.execute(statement).fetchall()


def history(home):
    """The sums of all the stored charges, by the names in a session's `spend`."""
    [(responses, *tokens, usd, side_usd)] = query(home, _SUMS)
    kinds = dict(zip(("input", "cache_write", "cache_read", "output"), tokens, strict=True))
    dollars = {"usd": round(usd / 1e9, 7), "side_usd": round(side_usd / 1e9, 7)}
    return {"responses": responses, **kinds, "tokens": sum(tokens), **dollars}


def filled(home):
    """Fill the history in this process, and return it. Every file must be counted."""
    assert fill(home.state) == []
    return history(home)


def make_old(folder):
    for path in folder.rglob("*"):
        os.utime(path, (10**9, 10**9))
