"""What a person reads in the displays, on a day with many agents."""

import re
import time
import uuid

import click
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hydrad.cli.render.events import event_line
from hydrad.cli.render.names import session_names
from hydrad.cli.top import panes
from hydrad.ops.board import Board
from hydrad.system.times import to_text
from tests.rig.home import eventually
from tests.rig.terminal import Terminal
from tests.rig.transcripts import SONNET, append, call

MAIN = "0b6fa83a-7c1e-4b52-9d0a-3f6e8a1b2c4d"


@pytest.mark.parametrize("width", [80, 120])
def test_among_30_sessions_the_one_that_spends_fast_leads_and_twins_differ(daemon, width):
    def working(number, folder, calls, ago=0):
        fields = {"cwd": folder, "usage": {"output_tokens": 10_000}, "at": time.time() - ago}
        rows = [call(20_000, **fields) for _ in range(calls)]
        append(daemon.projects / f"p/{uuid.UUID(int=number << 96)}.jsonl", *rows)

    working(1, "/src/shop/api", 74)
    working(2, "/src/acme/api", 1, ago=700)
    working(3, "/src/acme/api", 90, ago=700)  # dearer, but not lately
    for number in range(27):
        daemon.client.record(f"s{number}", SONNET, 30_000 + 4000 * number, cwd=f"/src/p{number}")
    with Terminal(daemon, "sh", "-c", "hydrad top; hydrad status", size=(width, 50)) as terminal:
        top = terminal.shows("30 sessions", "▶ shop/api", "/h", "api 00000002", "api 00000003")
        terminal.press("q")
        status = terminal.shows("exit 0", "shop/api", "acme/api", "compact advised" * (width > 80))
    assert re.search(r"▶ shop/api .* \$11\.\d\d +\$(69|70)/h", top)
    assert (top.count("/h"), "…" in top) == (1, False)
    assert status.splitlines()[31] == "exit 0"  # no row is wrapped


@given(
    st.lists(
        st.tuples(
            st.sampled_from([None, "", "/", "/api", "/api/", "api", "/a/api", "/b/a/api", "/web"]),
            st.sampled_from([None, "api", "port"]),
            st.sampled_from(["codex", "pi"]),
        )
    )
)
def test_no_two_rows_have_one_name(rows):
    sessions = [
        {"session": f"s{number}", "cwd": cwd, "run_name": run, "agent": agent}
        for number, (cwd, run, agent) in enumerate(rows)
    ]
    assert len(set(session_names(sessions))) == len(sessions)


@pytest.mark.parametrize(("count", "last"), [(4, "codex w0 20%"), (40, " more")])
def test_at_80_columns_the_quotas_fit_with_the_fullest_first(daemon, count, last):
    later = to_text(time.time() + 7200)
    quotas = [
        {"agent": "codex", "window": f"w{n}", "used_pct": 20 + n, "resets_at": later}
        for n in range(count)
    ]
    _, *lines = map(
        click.unstyle, panes.header(Board([daemon.client.status() | {"quota": quotas}]), 0, 80)
    )
    assert lines[0].startswith(f"quota  codex w{count - 1} {19 + count}%, resets in 2h")
    assert (len(lines), max(map(len, lines)) <= 80, last in lines[1]) == (2, True, True)


def test_an_event_names_its_project_or_run_and_says_what_compact_means(daemon):
    daemon.client.run_start(name="port")
    daemon.client.record(MAIN, SONNET, 104_000, cwd="/src/shop")
    daemon.client.record("s", SONNET, 20_000, cwd="/src/shop", run="port")
    events = eventually(lambda: len(found := daemon.events("mode")) == 2 and found)
    assert [" ".join(click.unstyle(event_line(event)).split()[1:]) for event in events] == [
        "shop 0b6fa83a ███░░ 52% new → compact advised",
        "port s █░░░░ 10% new → normal",
    ]
    waited = daemon.run("hydrad", "wait", "--mode", "compact").stdout
    assert waited == f"{MAIN} is compact at 52% (shop, compact advised)\n"


def test_a_runs_last_line_starts_with_its_name_outcome_and_cost(daemon):
    spend = "hydrad record s mine 1k --spend input=1k --spend usd=1.5"
    done = daemon.run("hydrad", "run", "--name", "port", "sh", "-c", spend)
    assert re.fullmatch(
        r"hydrad: port: done, \$1.50 in [\d.]+s; the command exited with status 0; 1k tokens",
        done.stderr.splitlines()[-1],
    )
