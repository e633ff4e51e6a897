"""Filling the history in a daemon, beside a daemon, and beside another command."""

import shutil
import sqlite3
import subprocess
import time
from contextlib import closing

import pytest

from hydrad.agents import configuration
from hydrad.history.filling import alone
from hydrad.history.filling.alone import NeedsDaemon, fill
from hydrad.system import clock
from tests.rig.filling import SPEND, filled, history, make_old, query
from tests.rig.home import FIXTURES, eventually, put
from tests.rig.in_process import InProcess
from tests.rig.transcripts import SONNET, append, call, lines, prompt, tool_result

FILES, RESPONSES = 40, 100


@pytest.fixture(autouse=True)
def prices(monkeypatch, looked_up_prices):
    monkeypatch.setenv("XDG_CACHE_HOME", looked_up_prices)


@pytest.fixture
def old_files(home):
    """Enough for several processes to share. Returns the number of responses."""
    for number in range(FILES):
        responses = (call(1000 + n) for n in range(RESPONSES))
        append(home.projects / f"p/s{number}.jsonl", tool_result("x" * 500_000), *responses)
    make_old(home.projects)
    return FILES * RESPONSES


def test_the_service_fills_by_itself_and_old_files_make_no_events(home, old_files):
    home.serve()
    eventually(lambda: history(home)["responses"] == old_files, timeout=30)
    append(home.path / "restored/s.jsonl", call(1000))
    make_old(home.path / "restored")
    (home.path / "restored").rename(home.projects / "restored")
    eventually(lambda: history(home)["responses"] == old_files + 1, timeout=30)
    assert (home.events(), home.client.status()["sessions"]) == ([], [])


def test_a_daemon_that_a_run_starts_reads_no_old_file(home, old_files):
    assert home.run("hydrad", "run", "--", "sleep", "0.5").returncode == 0
    eventually(lambda: not home.processes())
    assert history(home)["responses"] == 0


def test_commands_at_once_and_one_that_is_killed_count_each_response_once(home, old_files):
    victim, *others = (home.spawn(*SPEND, stdout=subprocess.DEVNULL) for _ in range(3))
    eventually((home.state / "state.db").exists)
    victim.kill()
    assert [process.wait(60) for process in others] == [0, 0]
    assert history(home)["responses"] == old_files
    eventually(lambda: not home.processes())


def test_a_daemon_can_start_in_the_middle_and_then_does_the_rest(home, old_files, monkeypatch):
    monkeypatch.setattr(alone, "CHARGES_A_TURN", 500)

    def serve_half_way(done, total):
        if done > total / 2 and home.daemon is None:
            assert 0 < history(home)["responses"] < old_files
            home.serve()

    with pytest.raises(NeedsDaemon):
        fill(home.state, serve_half_way)
    eventually(lambda: history(home)["responses"] == old_files, timeout=30)
    assert home.health()["ok"]


def test_a_command_leaves_the_charges_of_an_open_run_to_a_daemon(daemon):
    daemon.client.run_start(max_cost=5)
    daemon.kill()
    append(daemon.projects / "p/s.jsonl", call(1000))
    with pytest.raises(NeedsDaemon, match="runs are open"):
        fill(daemon.state)
    assert history(daemon)["responses"] == 0


def test_a_session_that_wakes_shows_the_spend_that_was_filled_and_adds_to_it(home):
    shutil.copytree(FIXTURES / "spend/subagents", home.path / ".claude")
    make_old(home.projects)
    before, [main] = filled(home), home.projects.glob("*/*.jsonl")
    home.serve()
    append(main, call(1000))
    spend = eventually(lambda: home.session(main.stem))["spend"]
    home.stop()
    after = history(home)
    assert spend["side_usd"] == pytest.approx(before["side_usd"]) == after["side_usd"]
    assert after["tokens"] == before["tokens"] + 1020


def test_a_damaged_charge_is_filled_in_again(home):
    append(home.projects / "p/s.jsonl", call(1000, "mine"))
    make_old(home.projects)
    fill(home.state)
    with closing(sqlite3.connect(home.state / "state.db")) as database, database:
        database.execute("UPDATE charges SET output = 'damaged'")
    put(home.settings, "models: [{id: mine, price: {input: 0, output: 4}}]")
    with pytest.raises(NeedsDaemon, match="rebuilt"):
        fill(home.state)
    home.serve()
    eventually(lambda: query(home, "SELECT output FROM charges") == [(20,)])


async def test_a_price_that_is_edited_during_a_pass_holds_for_all_of_it(home):
    usage = {"input_tokens": 1, "cache_read_input_tokens": 0, "output_tokens": 250_000}
    for name in "abcd":
        put(home.projects / f"p/{name}.jsonl", lines(call(1, "mine", usage=usage)))
    make_old(home.projects)
    await (running := InProcess(home)).start()
    daemon = running.daemon

    def edit_price(done, total):
        if not home.settings.exists():
            put(home.settings, "models: [{id: mine, price: {input: 0, output: 4}}]")
            daemon.engine.configure(*configuration.read(), clock.now())
            list(daemon.engine.book.reprice())

    try:
        assert await daemon.filler.fill(edit_price) == []
    finally:
        running.kill()
    assert history(home)["usd"] == 4


def test_a_file_does_not_undo_the_side_calls_that_only_a_status_line_has_told(daemon):
    """The first process is killed, so its total is in no file. The second has no side calls."""
    began = time.time() - 60
    path = append(daemon.projects / "p/s.jsonl", prompt(at=began + 1), call(1000, at=began + 2))
    one_response = eventually(lambda: daemon.session("s"))["spend"]["usd"]
    cost = {"total_cost_usd": one_response + 0.5, "total_duration_ms": 60_000}
    told = {"session_id": "s", "transcript_path": str(path), "model": {"id": SONNET}, "cost": cost}
    daemon.hook(told, "statusline")
    eventually(lambda: daemon.session("s")["spend"]["side_usd"])
    total = {"type": "cost-state", "totalCostUSD": one_response, "startTime": time.time() * 1000}
    append(path, prompt(at=time.time() + 1), call(1000, at=time.time() + 2), total)
    assert daemon.session("s")["spend"]["side_usd"] == pytest.approx(0.5)
    assert [row["side_usd"] for row in daemon.client.spend(by="agent")] == [pytest.approx(0.5)]
