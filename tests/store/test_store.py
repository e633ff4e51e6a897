"""Format 3: its tables, and what is kept when its file is damaged or deleted."""

import random
import sqlite3
from contextlib import closing

import pytest

from hydrad.runs.member import Member
from hydrad.runs.membership import Membership
from hydrad.runs.run import Progress, Terms
from hydrad.runs.spending import Spending
from hydrad.spend.rates import Product
from hydrad.store import schema
from hydrad.store.store import Store
from hydrad.store.tables.charges import CHARGES, StoredCharge
from hydrad.store.tables.members import MemberState
from hydrad.store.tables.memberships import StoredMembership
from hydrad.store.tables.open_runs import StoredProgress, StoredSpending, StoredTerms
from hydrad.store.tables.products import StoredProduct
from hydrad.store.tables.seen_rows import SEEN_ROWS, SeenRows
from hydrad.system.health import Health
from tests.rig.home import FIXTURES, eventually
from tests.rig.transcripts import append, call

MANY = 3000


def test_the_tables_are_those_of_format_3():
    statements = [f"{statement};" for statement in schema.STATEMENTS]
    assert statements == (FIXTURES / "schema-v3.sql").read_text().splitlines()


@pytest.mark.parametrize(
    ("own", "stored"),
    [
        (Member, MemberState),
        (Membership, StoredMembership),
        (Terms, StoredTerms),
        (Progress, StoredProgress),
        (Spending, StoredSpending),
    ],
)
def test_every_field_of_a_run_has_its_place_in_the_store(own, stored):
    assert set(own.__struct_fields__) == set(stored.__struct_fields__)


def test_so_has_every_field_of_a_product():
    assert Product.__struct_fields__ == StoredProduct.__struct_fields__[1:-2]


def charge(number):
    return StoredCharge(number % 7 * 10**17, 1e9 + number, number, 1, 0, *[number] * 6, None, 1, 0)


@pytest.fixture
def filled(home):
    """A closed database with many charges, and a cache."""
    home.state.mkdir(parents=True)
    with closing(Store(home.state, Health())) as store:
        for number in range(MANY):
            store.put(CHARGES, charge(number))
            store.put(SEEN_ROWS, SeenRows(b"s", number, bytes(40)))
        store.write()
    return home.state / "state.db"


def pages_of(path, table):
    """Its leaves, and the pages above them. Each is known by the type of its first row or child."""
    data = path.read_bytes()
    with closing(sqlite3.connect(path)) as database:
        [(root,)] = database.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", [table])
    leaves, above, waiting = [], [], [root]
    for number in waiting:
        page = data[(number - 1) * schema.PAGE : number * schema.PAGE]
        if page[0] == 10:
            leaves.append(number)
            continue
        above.append(number)
        cells = (int.from_bytes(page[12 + 2 * n :][:2]) for n in range(int.from_bytes(page[3:5])))
        waiting += [int.from_bytes(page[at : at + 4]) for at in (*cells, 8)]
    return leaves, above


def charges_after_damage(path, pages):
    with path.open("r+b") as file:
        for number in pages:
            file.seek((number - 1) * schema.PAGE)
            file.write(random.Random(number).randbytes(schema.PAGE))
    damaged, health = path.read_bytes(), Health()
    with closing(Store(path.parent, health)) as store:
        list(store.each(SEEN_ROWS)), list(store.each(CHARGES))
        store.write()
    assert (health.incidents, store.database.kept_as.read_bytes()) == ({"store_lost": 1}, damaged)
    with closing(Store(path.parent, Health())) as store:
        kept = list(store.each(CHARGES))
    assert kept == [charge(row.id) for row in kept]
    return len(kept)


def test_damage_to_a_cache_costs_no_charge(filled):
    leaves, above = pages_of(filled, "seen_rows")
    assert charges_after_damage(filled, leaves + above) == MANY


def test_nor_does_damage_to_the_header_and_the_list_of_tables(filled):
    assert charges_after_damage(filled, [1]) == MANY


@pytest.mark.parametrize("place", [18, 47, b"CREATE TABLE"])
def test_nor_does_one_wrong_byte_in_either(filled, place):
    data = bytearray(filled.read_bytes())
    data[place if isinstance(place, int) else data.rindex(place)] ^= 0x80
    filled.write_bytes(data)
    assert charges_after_damage(filled, []) == MANY


@pytest.mark.parametrize("seed", range(4))
def test_a_damaged_page_of_charges_costs_only_those_on_it(filled, seed):
    leaves, _ = pages_of(filled, "charges")
    hit = random.Random(seed).sample(leaves[::8], 3) + leaves[: seed % 2] + leaves[-1:] * (seed > 1)
    on_a_page = max(MANY // len(leaves) * 2, 1)
    assert MANY - len(set(hit)) * on_a_page <= charges_after_damage(filled, hit) < MANY


def test_charges_outlast_their_transcript_and_a_database_that_is_deleted_under_the_daemon(daemon):
    path = append(daemon.projects / "p/s.jsonl", call(20_000), call(30_000))
    assert daemon.session("s")["spend"]["tokens"] == 50_040
    path.unlink()
    eventually(lambda: not daemon.session("s"))
    for stored in daemon.state.glob("state.db*"):
        stored.unlink()
    daemon.client.record("other", "m", 1)
    daemon.kill()
    daemon.serve()
    append(path, call(1000))
    assert daemon.session("s")["spend"]["tokens"] == 51_060


def test_sql_can_read_the_charges_while_the_daemon_runs(daemon):
    append(daemon.projects / "p/s.jsonl", call(20_000))
    usd = daemon.session("s")["spend"]["usd"]
    query = """
        SELECT session, model, sum(nanodollars) / 1e9 FROM charges
        JOIN spenders ON spenders.id = spender JOIN products ON products.id = product
    """
    with closing(sqlite3.connect(daemon.state / "state.db")) as database:
        assert database.execute(query).fetchall() == [("s", "claude-sonnet-4-6", usd)]
