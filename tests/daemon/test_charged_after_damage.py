"""A run pays once for each response, whatever the store loses and whichever prices come next."""

import sqlite3
import time
from contextlib import closing

import pytest

from hydrad.store import schema
from tests.daemon.test_charges import MILLION, counters, set_price
from tests.rig.home import eventually
from tests.rig.hooks import answer
from tests.rig.transcripts import append, call, prompt


def smash(home, table):
    with closing(sqlite3.connect(path := home.state / "state.db")) as database:
        [(page,)] = database.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", [table])
    with path.open("r+b") as file:
        file.seek((page - 1) * schema.PAGE)
        file.write(b"\xff" * schema.PAGE)


def spoil_values(home, table):
    with closing(sqlite3.connect(home.state / "state.db")) as database, database:
        database.execute(f"UPDATE {table} SET input = 'x'")
        database.execute("UPDATE streams SET cache = NULL")


def cost_after_one_more(home, run, dollars):
    """The run's cost, once its session has a fourth response and shows `dollars` in all."""
    answer(home, run, "SessionStart", source="resume")
    append(home.projects / "p/s.jsonl", call(20, usage=MILLION))
    eventually(lambda: home.session("s")["spend"]["usd"] == dollars, timeout=30)
    return counters(home, run)["cost"]


@pytest.mark.parametrize("price_afterwards", [1, 10])
@pytest.mark.parametrize("in_ended_child", [False, True])
@pytest.mark.parametrize("damage", [smash, spoil_values])
def test_lost_charges_are_not_paid_again(home, damage, in_ended_child, price_afterwards):
    set_price(home, 1)
    home.serve()
    run = home.client.run_start(max_cost=500)["run"]
    payer = home.client.request("run.start", parent=run)["run"] if in_ended_child else run
    answer(home, payer, "SessionStart")
    append(home.projects / "p/s.jsonl", *(call(10, usage=MILLION) for _ in range(3)))
    assert counters(home, payer)["cost"] == 3
    if in_ended_child:
        home.client.run_end(payer)
    home.stop()
    damage(home, "charges")
    set_price(home, price_afterwards)
    home.serve()
    eventually(lambda: home.session("s") and home.health()["problems"])
    assert cost_after_one_more(home, run, 4 * price_afterwards) == 3 + price_afterwards


def test_a_new_price_refunds_no_side_call(daemon):
    run = daemon.client.run_start(max_cost=50)["run"]
    answer(daemon, run, "SessionStart")
    total = {"type": "cost-state", "totalCostUSD": 3, "startTime": time.time() * 1000 - 1}
    response = call(10, usage={"input_tokens": 0, "output_tokens": 1000})
    append(daemon.projects / "p/s.jsonl", prompt(), response, total | {"modelUsage": {}})
    assert counters(daemon, run)["cost"] == 3
    set_price(daemon, 1000)
    eventually(lambda: daemon.session("s")["spend"]["usd"] == 1)
    assert counters(daemon, run)["cost"] == 3


def test_a_history_that_is_found_damaged_later_is_restored_from_its_export(daemon):
    for _ in range(5):
        daemon.client.run_end(daemon.client.run_start(max_cost=5)["run"])
    daemon.stop()
    smash(daemon, "ended_runs")
    daemon.serve()
    daemon.client.run_end(daemon.client.run_start(max_cost=5)["run"])
    eventually(lambda: daemon.health()["problems"])
    eventually(lambda: len(daemon.run("hydrad", "runs", "--json").stdout.splitlines()) == 6)
