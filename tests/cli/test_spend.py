"""`hydrad spend` and its request, with a daemon and without one."""

import csv
import io
import json
import socket
import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime

import pytest

from hydrad.cli.render.progress import QUIET_FOR
from hydrad.client import AsyncClient, RequestError
from hydrad.protocol.spend import KEYS
from hydrad.store import schema
from tests.rig.home import eventually, put
from tests.rig.terminal import Terminal
from tests.rig.transcripts import SONNET, append, boundary, call, lines
from tests.sessions.test_side_calls import GUESS, ROW, compacting, response, total

DAY = 86_400
MILLION = {"input_tokens": 10**6, "cache_read_input_tokens": 0, "output_tokens": 0}
PRICES = "models: [{{id: mine, context_window: 2M, price: {{input: {}, output: 1}}}}]\n"


def at(text):
    return datetime.fromisoformat(text).timestamp()


def dollar(when=None, **fields):
    """A response that costs $1 at the price that `priced` sets."""
    return call(0, "mine", usage=MILLION, at=when, **fields)


def spend(home, *options, **env):
    done = home.run("hydrad", "spend", *options, env=env)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def rows(home, *options, **env):
    return [json.loads(line) for line in spend(home, "--json", *options, **env).splitlines()]


def dollars(found, key):
    return [(row[key], row["usd"]) for row in found]


@pytest.fixture(params=["alone", "daemon"])
def priced(request, home):
    put(home.settings, PRICES.format(1) + "timezone: Asia/Kathmandu")
    if request.param == "daemon":
        home.serve()
    return home


def test_each_response_is_on_its_own_day_of_the_zone_that_is_set(priced):
    midnight = at("2025-02-01T00:00+05:45")
    times = midnight - 1, midnight, midnight + DAY - 1, midnight + 2 * DAY
    append(priced.projects / "p/s.jsonl", *map(dollar, times))
    assert "No spend" in spend(priced)
    assert dollars(rows(priced, "--since", "2025-01-31", "--until", "2025-02-01"), "day") == [
        ("2025-01-31", 1),
        ("2025-02-01", 2),
    ]
    assert spend(priced, "--since", "all", "--by", "month,week", "--csv").splitlines() == [
        "month,week,responses,input,cache_write,cache_read,output,tokens,usd,unpriced,side_usd",
        "2025-01,2025-01-27,1,1000000,0,0,0,1000000,1.0,0,0.0",
        "2025-02,2025-01-27,2,2000000,0,0,0,2000000,2.0,0,0.0",
        "2025-02,2025-02-03,1,1000000,0,0,0,1000000,1.0,0,0.0",
    ]
    assert spend(priced, "--until", "2025-02-03").splitlines() == [
        "DAY             RESPONSES  TOKENS   COST",
        "2025-01-31 Fri          1      1M  $1.00  " + "█" * 15,
        "2025-02-01 Sat          2      2M  $2.00  " + "█" * 30,
        "2025-02-02 Sun          0       0  $0.00",
        "2025-02-03 Mon          1      1M  $1.00  " + "█" * 15,
        "Total                   4      4M  $4.00",
        "From 2025-01-05 to 2025-02-03 (Asia/Kathmandu), at list prices.",
    ]


def test_without_the_setting_the_zone_is_the_machines(home):
    append(home.projects / "p/s.jsonl", call(1000, at=at("2025-02-01T03:00Z")))
    [row] = rows(home, "--since", "all", TZ="America/Los_Angeles")
    assert row["day"] == "2025-01-31"


def test_a_new_price_reprices_the_history_of_a_file_that_is_gone(priced):
    path = append(priced.projects / "p/s.jsonl", dollar(time.time() - 3 * DAY))
    assert dollars(rows(priced, "--by", "model"), "model") == [("mine", 1)]
    path.unlink()
    put(priced.settings, PRICES.format(2.5))
    assert dollars(rows(priced, "--by", "model"), "model") == [("mine", 2.5)]


def test_a_total_below_the_estimates_lowers_them_on_their_own_days(priced):
    def side_calls():
        found = rows(priced, "--since", "all", "--by", "day,model")
        return [row["side_usd"] for row in found]

    days = *compacting(1), *compacting(DAY), response(2 * DAY)
    path = append(priced.projects / "p/s.jsonl", *days)
    assert side_calls() == pytest.approx([GUESS, GUESS, 0])
    append(path, total(3 * ROW + GUESS / 3))
    assert side_calls() == pytest.approx([GUESS / 3, 0, 0])
    path.touch()  # so that it is read again
    assert side_calls() == pytest.approx([GUESS / 3, 0, 0])
    put(priced.settings, f"models: [{{id: {SONNET}, price: {{input: 0, output: 0}}}}]")
    assert side_calls() == [0, 0, 0]
    put(priced.settings, "")
    assert side_calls() == pytest.approx([GUESS / 3, 0, 0], abs=1e-6)


def test_every_grouping_adds_up_to_the_sessions_spend(daemon):
    main = append(daemon.projects / "p/s.jsonl", call(90_000), boundary(), call(9000, "made-up"))
    append(main.with_suffix("") / "subagents/agent-a1.jsonl", call(30_000, isSidechain=True))
    daemon.client.run_start(name="night")
    daemon.client.record("loop", "gpt-5", 10, run="night", spend={"input": 5000, "output": 70})
    eventually(lambda: len(daemon.client.status()["sessions"]) == 3)
    spends = {x["session"]: x["spend"] for x in daemon.client.status()["sessions"]}
    assert spends["s"]["side_usd"] and spends["s"]["unpriced"]  # noqa: PT018
    for row in daemon.client.spend(by=["session"]):
        assert spends[row["session"]].items() <= row.items()
    for by in *KEYS[:-1], ",".join(KEYS[:-1]), []:
        report = daemon.client.spend(by=by)
        assert sum(row["responses"] for row in report) == 4
        for field in spends["s"]:
            expected = sum(each[field] for each in spends.values())
            assert sum(row[field] for row in report) == pytest.approx(expected, abs=1e-12)
    assert [x["session"] for x in daemon.client.spend(by="session", session="s")] == ["s", "s/a1"]
    assert "? stands for 9k tokens with no price" in (table := spend(daemon, "--by", "model,run"))
    assert ["$?" in line for line in table.splitlines() if "made-up" in line] == [True]
    assert "night" in table


async def test_a_run_keeps_what_it_was_charged_while_its_history_is_repriced(daemon):
    def record(**options):
        daemon.client.record("loop", "mine", 10, spend={"input": 10**6}, **options)

    put(daemon.settings, PRICES.format(1))
    daemon.client.spend()
    run = daemon.client.run_start(name="night", timeout="1w", max_stall="31d", max_cost="$5")
    assert (run["limits"]["timeout"], run["limits"]["max_stall"]) == (7 * DAY, 31 * DAY)
    record(run="night")
    daemon.client.run_end("night")
    time.sleep(0.002)
    record(), record()
    put(daemon.settings, PRICES.format(3))
    report = await AsyncClient(daemon.socket).spend(by="run")
    assert dollars(report, "run") == [(None, 6), (run["run"], 3)]
    assert dollars(rows(daemon, "--by", "agent", "--run", "night"), "agent") == [("external", 3)]
    ended = json.loads(daemon.run("hydrad", "runs", "--json", "--since", "1w").stdout)
    assert ended["counters"]["cost"] == 1


def test_a_daemon_is_started_if_runs_are_open(daemon):
    daemon.client.run_start(name="night")
    daemon.client.record("loop", "m", 1, run="night", spend={"input": 1, "usd": 2})
    daemon.kill()
    assert dollars(rows(daemon, "--by", "session"), "session") == [("loop", 2)]


def test_names_stay_text(daemon):
    names = [
        "=cmd|'/c calc'!A1",
        " @x",
        "-1+1",
        "a;=1+1",
        "\x1b]0;title\x07\n",
        "'); DROP TABLE t--",
    ]
    for name in [*names, "界" * 200]:
        daemon.client.record(name, name, 1, cwd=name, spend={"input": 1, "usd": 1})
    for name in names:
        assert [x["model"] for x in daemon.client.spend(by="model", model=name)] == [name]
    table = spend(daemon, "--by", "day,project,model")
    assert all(line.isprintable() for line in table.splitlines())
    assert max(len(line) + line.count("界") for line in table.splitlines()) <= 80
    assert "█" in table
    text = spend(daemon, "--by", "project,model", "--csv")
    assert '"a;=1+1"' in text
    cells = {row["project"] for row in csv.DictReader(io.StringIO(text))}
    assert cells > {f"'{name}" for name in names[:3]} | {"a;=1+1", "?]0;title??", names[-1]}


def test_bad_options_are_refused_with_the_valid_ones(priced):
    for options, said in [
        (["--by", "dya"], "use any of day, week, month, project"),
        (["--by", "host"], "with --nats, host"),
        (["--until", "2027-13-01"], "a date such as 2027-01-04"),
        (["--since", "today", "--until", "yesterday"], "must be earlier"),
        (["--agent", "claude"], "use one of claude-code"),
        (["--session", ""], "is empty"),
    ]:
        done = priced.run("hydrad", "spend", *options)
        assert (done.returncode, done.stdout, said in done.stderr) == (2, "", True), done.stderr
    put(priced.settings, "timezone: Europe/Berlni")
    done = priced.run("hydrad", "spend")
    assert (done.returncode, "did you mean `Europe/Berlin`?" in done.stderr) == (1, True)


def test_a_misspelt_field_of_the_request_is_refused(daemon):
    with pytest.raises(RequestError, match="unknown field `sicne`"):
        daemon.client.spend(sicne="1w")
    assert daemon.connect().ask({"op": "spend", "by": ["agent"]})["rows"] == []


def test_files_that_cannot_be_counted_are_named_in_one_line(priced):
    append(priced.projects / "p/s.jsonl", dollar())
    for name in "abcd":
        unknown = [call(1000, version="9.0.0") for _ in range(10)]
        for row in unknown:
            row["message"]["usage"] = {"renamed": 1}
        append(priced.projects / f"p/{name}\x1b.jsonl", *unknown)
    done = priced.run("hydrad", "spend", "--json")
    assert (done.returncode, json.loads(done.stdout)["usd"]) == (0, 1)
    [line] = done.stderr.splitlines()
    assert all(f"{name}?.jsonl" in line for name in "abcd")
    assert priced.run("hydrad", "spend").stderr.endswith("; and 1 more, which --json names\n")


def test_runs_of_one_name_can_be_told_apart(daemon):
    runs = []
    for session in "ab":
        runs.append(daemon.client.run_start(name="night")["run"])
        daemon.client.record(session, "m", 1, run="night", spend={"input": 1, "usd": 2})
        daemon.client.run_end("night")
    table = spend(daemon, "--by", "run")
    assert all(f"night {run}" in table for run in runs)


def test_a_locale_without_unicode_gets_plain_bars(home):
    append(home.projects / "p/s.jsonl", call(1000, cwd="/日本"))
    row = spend(home, "--by", "project", PYTHONIOENCODING="latin-1").splitlines()[1].split()
    assert (row[0], row[-1]) == ("/??", "#" * 30)


def test_damaged_sums_are_made_again_from_the_charges(priced):
    append(priced.projects / "p/s.jsonl", dollar(time.time() - 3 * DAY))
    before = rows(priced)
    (priced.projects / "p/s.jsonl").unlink()
    if had_daemon := priced.daemon:
        priced.stop()
    with closing(sqlite3.connect(priced.state / "state.db")) as db:
        [(page,)] = db.execute("SELECT rootpage FROM sqlite_master WHERE name = 'hours'")
    with open(priced.state / "state.db", "r+b") as file:
        file.seek((page - 1) * schema.PAGE)
        file.write(b"\xff" * schema.PAGE)
    if had_daemon:
        priced.serve()
    assert rows(priced) == before != []


def test_top_shows_today_and_the_last_30_days_and_clocks_follow_the_zone(home):
    put(home.settings, PRICES.format(1) + "timezone: Asia/Kathmandu")
    append(home.projects / "p/old.jsonl", *(dollar(time.time() - 14 * DAY) for _ in range(4)))
    home.serve()
    with Terminal(home, "hydrad", "top") as terminal:
        terminal.shows("today $0.00")
        home.client.record("loop", SONNET, 1, spend={"input": 1, "usd": 2})
        local = at(home.events()[0]["time"]) + 5.75 * 3600
        terminal.shows("today $2.00", f"{datetime.fromtimestamp(local, UTC):%H:%M:%S}")
        terminal.press("d")
        chart = terminal.shows("LAST 30 DAYS  $6.00").splitlines()
        assert chart[-10] == "$4.00│" + " " * 30 + "█"
        assert chart[-3] == "     │" + " " * 30 + "█" + " " * 27 + "█"
        assert chart[-2].index("today") == len(chart[-3]) - 1


def test_progress_shows_on_a_terminal_and_is_gone_afterwards(daemon):
    reply = daemon.connect().ask({"op": "spend"})
    with socket.socket(socket.AF_UNIX) as slow_daemon:
        slow_daemon.bind(path := str(daemon.path / "slow.sock"))
        slow_daemon.listen()
        with Terminal(daemon, "hydrad", "spend", env={"HYDRAD_SOCKET": path}) as terminal:
            with slow_daemon.accept()[0] as connection:
                assert json.loads(connection.recv(1000)) == {"op": "spend", "progress": True}
                time.sleep(QUIET_FOR)
                connection.sendall(
                    lines({"type": "progress", "done": 2 * 10**8, "total": 8 * 10**8})
                )
                terminal.shows("Reading transcripts", "25% of 800 MB")
                connection.sendall(lines(reply))
            terminal.shows("No spend", "exit 0", without="800 MB")
