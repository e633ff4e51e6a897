"""`top`, and the table of `status`, in a real terminal."""

import json
import re
import signal
import time

import pytest

from hydrad.cli.top import panes
from hydrad.cli.top.rows import lay_out, rows_of
from hydrad.ops.board import Board
from tests.rig import nats
from tests.rig.activity import usage_limit
from tests.rig.home import FIXTURES, eventually
from tests.rig.terminal import Terminal
from tests.rig.transcripts import SONNET, append, call

server, fleet = nats.server, nats.fleet

MAIN = "0b6fa83a-7c1e-4b52-9d0a-3f6e8a1b2c4d"


def test_at_80_columns_those_that_need_a_person_come_first_by_name(daemon):
    with Terminal(daemon, "hydrad", "top") as terminal:
        terminal.shows("No live sessions", "nobody needs you")
        daemon.client.record("full", SONNET, 170_000, cwd="/src/shop-checkout-redirect")
        daemon.client.run_start(name="[b]port", max_steps=10)
        daemon.client.record("guess", "made-up", 110_000, run="[b]port")
        daemon.client.run_charge("[b]port", steps=9)
        path = append(daemon.projects / f"p/{MAIN}.jsonl", call(60_000), usage_limit(4 * 10**9))
        append(path.with_suffix("") / "subagents/agent-a1.jsonl", call(30_000, isSidechain=True))
        screen = terminal.shows("2 need you", "+1", "90% steps", "five_hour 100%")
        rows = screen.splitlines()[4:7]
        assert re.fullmatch(r"▶ \[b\]port .* 55%\? .* 90% steps", rows[0])
        assert re.fullmatch(r"  project \+1 +limited.* 30% .* \$0.03", rows[1])
        assert re.match(r"  shop-\S*redirect .* 85% +emergency", rows[2])
        terminal.press("Down", "Enter")
        terminal.shows(MAIN, "60k of 200k", "└ a1")
        terminal.press("Escape")
        terminal.shows("RECENT", without=MAIN)
        terminal.press("/")
        terminal.shows("\nfilter")
        terminal.press("quiet")
        terminal.shows("Nothing matches", "2 need you")


@pytest.mark.parametrize(
    ("used", "mode"), [(20_000, "normal"), (110_000, "compact advised"), (170_000, "emergency")]
)
def test_at_80_columns_a_long_name_is_shortened_to_keep_the_mode(daemon, used, mode):
    name = "customer-billing-reconciliation-service"
    daemon.client.run_start(name=name, max_steps=10)
    daemon.client.run_charge(name, steps=5)
    daemon.client.record("s", SONNET, used, run=name, spend={"output": 100_000})
    with Terminal(daemon, "hydrad", "top") as terminal:
        screen = terminal.shows("50% steps", "$1.50")
    assert re.search(rf"▶ custom\S*…\S*service .*% +{mode} ", screen), screen


def test_a_run_is_extended_and_stopped_only_after_a_confirmation(daemon):
    def run():
        return daemon.client.status()["runs"][0]

    daemon.client.run_start(name="port", max_cost=5)
    with Terminal(daemon, "hydrad", "top") as terminal:
        terminal.shows("▶ port")
        for typed, reply in ("lots", "not an amount"), ("2.5", "is extended"):
            terminal.press("e")
            terminal.shows("--max-cost")
            terminal.press(typed, "Enter")
            terminal.shows(reply, without="Add to")
        for key, stopped in ("n", None), ("y", "user"):
            terminal.press("s")
            terminal.shows("Stop port?")
            terminal.press(key)
            terminal.shows("is stopped" if stopped else "port", without="Stop port?")
            assert (run()["limits"]["max_cost"], run()["stopped"]) == (7.5, stopped)


def test_500_sessions_scroll_and_quitting_restores_the_terminal(daemon):
    for number in range(500):
        daemon.client.record(f"s{number:03}", SONNET, 20_000)
    with Terminal(daemon, "hydrad", "top") as terminal:
        terminal.shows("500 sessions", "▶ s000", "1-19 of 500")
        terminal.press("NPage", "Down")
        terminal.shows("3-21 of 500", "▶ s020", without="s001")
        daemon.client.record("s400", SONNET, 190_000)
        terminal.shows("1 emergency", "▶ s020")
        terminal.press("G")
        terminal.shows("▶ s499")
        terminal.tmux("resize-window", "-x", 120, "-y", 40)
        terminal.shows("-500 of 500", "SESSION")
        terminal.press("q")
        terminal.shows("exit 0", " icanon", " echo ", without="SESSION")


@pytest.mark.parametrize(
    ("key", "opens", "ending", "status"),
    [
        ("s", "Stop port?", "C-c", 0),
        ("e", "Add to", "C-c", 0),
        ("/", "\nfilter", signal.SIGHUP, 129),
        ("s", "Stop port?", signal.SIGINT, 130),
        ("e", "Add to", signal.SIGTERM, 143),
    ],
)
def test_it_leaves_the_terminal_as_it_was_whatever_is_open(daemon, key, opens, ending, status):
    daemon.client.run_start(name="port", max_cost=5)
    with Terminal(daemon, "hydrad", "top") as terminal:
        terminal.shows("▶ port")
        terminal.press(key)
        terminal.shows(opens)
        if ending == "C-c":
            terminal.press(ending)
        else:
            daemon.processes("hydrad")[0].send_signal(ending)
        terminal.shows(f"exit {status}", " icanon", " echo ", without="NAME")
    assert daemon.client.status()["runs"][0]["stopped"] is None


def test_it_goes_with_its_terminal_though_no_signal_tells_it(daemon):
    with Terminal(daemon, "sh", "-c", "trap '' HUP; setsid -w hydrad top") as terminal:
        terminal.shows("No live sessions")
        assert daemon.processes("hydrad")
    eventually(lambda: not daemon.processes("hydrad"))


def test_it_says_when_the_daemon_is_gone_and_goes_on_without_colour(daemon):
    daemon.client.record("before", SONNET, 170_000)
    with Terminal(daemon, "hydrad", "top", env={"NO_COLOR": "1"}) as terminal:
        terminal.shows("before")
        assert not re.search(r"\x1b\[(\d+;)*[39][0-8]", terminal.screen(colours=True))
        daemon.kill()
        terminal.shows("Disconnected", "before")
        daemon.serve()
        daemon.client.record("after", SONNET, 10_000)
        terminal.shows("2 sessions", "before", "after", without="Disconnected")


def test_status_fits_the_terminal_and_shows_text_as_text(daemon):
    name, folder = "[red]" + "x" * 200 + "-end", "/\x1b[2J" + "日本語" * 30
    daemon.client.request("record", session=name, model="m" * 90, used=170_000, cwd=folder)
    with Terminal(daemon, "hydrad", "status") as terminal:
        _, row, after, *_ = terminal.shows("exit 0").splitlines()
    assert after == "%? assumed window"
    assert re.match(r"\[red.*…x*-end +\?\[2J.*….*語 .* emergency", row)
    assert name in daemon.run("hydrad", "status").stdout


def test_hosts_are_told_apart_and_a_lost_one_looks_lost(home, server, fleet):
    up, down = fleet.host("up", server.url), fleet.host("down", server.url)
    with Terminal(home, "hydrad", "top", "--nats", server.url) as terminal:
        terminal.shows("No live sessions")
        up.at(11)
        down.at(12)
        terminal.shows("2 normal")
        down.stop_forwarder()
        screen = terminal.shows("1 lost", "host lost", "Problem: down is lost")
        assert re.search(r"^. up +s .* 11% .* normal", screen, re.MULTILINE)
        assert re.search(r"^. down +s .* 12% .* lost", screen, re.MULTILINE)
        down.forward(server.url)
        started = time.monotonic()
        terminal.shows("2 normal", "host back", without="Problem")
        assert time.monotonic() - started < 10
        terminal.press("q")
        terminal.shows("exit 0", without="Traceback")


def test_hosts_lose_their_domain_and_a_deleted_one_goes(home, server, fleet):
    hosts = [fleet.host(f"build-0{n}.eu.example.com", server.url) for n in (1, 2)]
    for host in hosts:
        host.client.request("record", session=MAIN, model=SONNET, used=9000, cwd="/a-long-project")

    async def retire(js):
        await (await js.key_value("hydrad")).delete("host.build-02=2Eeu=2Eexample=2Ecom")

    with Terminal(home, "hydrad", "top", "--nats", server.url) as terminal:
        terminal.shows(" build-01 ", " build-02 ")
        hosts[1].stop_forwarder(signal.SIGKILL)
        server.admin(retire)
        terminal.shows("1 session ", without=" build-02 ")


def test_a_hung_daemon_gets_a_banner(daemon):
    with Terminal(daemon, "hydrad", "top") as terminal:
        terminal.shows("No live sessions")
        daemon.daemon.send_signal(signal.SIGSTOP)
        terminal.shows("No answer: these figures are old")
        daemon.daemon.send_signal(signal.SIGCONT)
        terminal.shows("No live sessions", without="No answer")


def test_an_end_that_is_replayed_does_not_hide_a_session_that_woke(daemon):
    record = daemon.client.record("s", SONNET, 20_000)
    status = daemon.client.status()
    board = Board([status, {**record, "type": "ended", "seq": status["seq"]}])
    while not board.recent:
        board.update(None)
    assert list(board.sessions) == [(None, "s")]


def test_it_shows_the_sessions_and_runs_of_an_earlier_release():
    status = json.loads((FIXTURES / "state-v1.status.json").read_text())
    status["health"] = {"problems": []}
    log = (FIXTURES / "state-v1-open-run/events.jsonl").read_text().splitlines()
    [started] = (event for event in map(json.loads, log) if event["type"] == "run_started")
    board = Board([status, started | {"seq": status["seq"] + 1}])
    while not board.recent:
        board.update(None)
    rows = rows_of(board.sessions, board.runs)
    assert started["run"] in lay_out(rows, 120)[-1]
    assert all(panes.details(row, 120, 12) for row in rows)


def test_it_needs_a_terminal_and_a_daemon(home):
    assert "needs a terminal" in home.run("hydrad", "top").stderr
    with Terminal(home, "hydrad", "top") as terminal:
        assert "no daemon is listening" in terminal.shows("exit 1")
