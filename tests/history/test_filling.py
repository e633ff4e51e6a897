"""What gets into the history from the files on the disk, with no daemon."""

import json
import os
import shutil
import sys
from contextlib import closing

import pytest
from msgspec.structs import replace

from hydrad.agents.configuration import read_prices, read_settings
from hydrad.history.charge_book import ChargeBook, NoneFollowed
from hydrad.history.filling import Uncounted, alone, reading
from hydrad.history.filling.alone import fill
from hydrad.history.products import Products
from hydrad.sessions.session import Session
from hydrad.sources.tail import Cursor
from hydrad.spend.charges import Charge
from hydrad.spend.rates import Product, Usage
from hydrad.store.store import Store
from hydrad.system.health import Health
from hydrad.system.times import to_seconds
from tests.daemon.test_every_agent_once import FILES, ID
from tests.rig.filling import filled, history, make_old, query
from tests.rig.home import FIXTURES, put
from tests.rig.opencode import Database
from tests.rig.replay import replay_file
from tests.rig.transcripts import append, call, lines, row, tool_result

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

LEDGERS = sorted(FIXTURES.glob("spend/*"))
FIELDS = "tokens", "usd", "side_usd"


@pytest.fixture(autouse=True)
def prices(monkeypatch, looked_up_prices):
    monkeypatch.setenv("XDG_CACHE_HOME", looked_up_prices)


@pytest.fixture(params=["from the start", "from a bookmark"])
def either_way(request, monkeypatch):
    """A file that has grown is read as a small one is, or as a large one."""
    if request.param == "from a bookmark":
        monkeypatch.setattr(reading, "RESUMED_FROM", 0)


def replayed(*paths):
    events = (event for path in paths for event in replay_file(path))
    spends = {x["session"]: x["spend"] for x in events if x["type"] == "observation"}.values()
    return [pytest.approx(sum(spend[field] for spend in spends), abs=2e-7) for field in FIELDS]


def figures(sums):
    return [sums[field] for field in FIELDS]


def copy_ledger(home, folder):
    root = home.path / (".codex" if (folder / "sessions").exists() else ".claude")
    shutil.copytree(folder, root)
    return root


@pytest.mark.parametrize(("fixture", "place"), FILES.values(), ids=FILES)
def test_each_agents_file_counts_as_in_replay_however_it_is_cut_copied_or_deleted(
    home, either_way, fixture, place
):
    content = (FIXTURES / fixture).read_bytes()
    whole = replayed(put(home.path / "whole", content))
    path = put(home.path / place.format("first"), content[: len(content) // 2])
    fill(home.state)
    put(path, content.rstrip(b"\n"))
    assert figures(filled(home)) == whole
    copy = put(home.path / place.format("copy"), content)
    put(path, "")
    assert figures(filled(home)) == whole
    for file in path, copy:
        file.unlink()
    assert figures(filled(home)) == whole
    assert query(home, "SELECT * FROM bookmarks") == []


@pytest.mark.parametrize("folder", LEDGERS, ids=lambda folder: folder.name)
def test_side_calls_are_as_in_replay_in_a_file_that_grows_line_by_line(home, either_way, folder):
    root = copy_ledger(home, folder)
    files = sorted(root.rglob("*.jsonl"), key=lambda path: (-len(path.parts), path))
    whole = replayed(*files)
    *_, last = files
    rows = last.read_bytes().splitlines(keepends=True)
    for count in range(0, len(rows), max(len(rows) // 6, 1)):
        put(last, b"".join(rows[:count]))
        fill(home.state)
    put(last, b"".join(rows))
    assert figures(filled(home)) == whole


def test_subagents_whose_files_are_gone_are_not_charged_again_as_side_calls(home):
    root = copy_ledger(home, FIXTURES / "spend/subagents")
    before, [main] = filled(home), root.glob("projects/*/*.jsonl")
    put(root / "projects/backup" / main.name, main.read_bytes())
    assert filled(home) == before
    shutil.rmtree(main.with_suffix(""))
    append(main, row("summary"))
    assert filled(home) == before


def test_an_estimate_that_a_run_takes_over_from_a_copy_brings_its_refund(home):
    estimate = Charge("e", 1.0, "copy", "estimate", Product("m"), Usage(9), None, 90, "list")
    correction = Charge("c", 2.0, "copy", "correction", Product(""), Usage(), None, -60, "client")
    copy, own = Session("copy", "a"), Session("own", "a")
    home.state.mkdir(parents=True, exist_ok=True)
    with closing(Store(home.state, Health())) as store:
        book = ChargeBook(store, NoneFollowed(), Products(store, read_prices(read_settings())))
        book.record_all(copy, [estimate, correction])
        assert book.take_over(own, replace(estimate, session="own")).charge.nanodollars == 30
        assert [book.totals_of(x).side_nanodollars for x in (copy, own)] == [0, 30]


def test_a_copy_under_another_name_adds_no_side_calls(home):
    root = copy_ledger(home, FIXTURES / "spend/resume-fork-compact")
    before = filled(home)
    for path in list(root.rglob("*.jsonl")):
        put(path.with_stem(f"copy-{path.stem}"), path.read_bytes())
    assert filled(home) == before


def test_each_response_has_its_own_date_and_its_sessions_folder(home):
    times = [to_seconds(f"{year}-03-01T12:00:00Z") for year in (2024, 2025)]
    append(home.projects / "p/s.jsonl", *(call(1000, at=at) for at in times))
    make_old(home.projects)
    fill(home.state)
    asked = "SELECT at, session, cwd FROM charges JOIN spenders ON spenders.id = spender"
    asked += " ORDER BY at"
    assert query(home, asked) == [(at, "s", "/home/user/project") for at in times]


@pytest.mark.parametrize("end", [b"\n", b'\0\0xx"}]}}\n', lines(call(2000))], ids=range(3))
def test_damage_in_a_row_that_costs_nothing_is_named(home, end):
    whole = json.dumps(tool_result("x" * 500), separators=(",", ":")).encode()
    path = append(home.projects / "p/s.jsonl", whole[: whole.index(b"xxx") + 9], end, call(1000))
    assert fill(home.state) == [Uncounted(str(path), "it has 1 damaged line(s)")]


def test_a_rewrite_of_the_same_size_and_time_is_read(home, either_way):
    padding = tool_result("x" * 5000)
    path = append(home.projects / "p/s.jsonl", padding, call(1000, id="msg_old"), padding)
    make_old(home.projects)
    assert filled(home)["responses"] == 1
    path.write_bytes(path.read_bytes().replace(b"msg_old", b"msg_new"))
    make_old(home.projects)
    assert filled(home)["responses"] == 2


@pytest.mark.parametrize(
    "name",
    [
        ".claude/projects",
        ".claude/projects/p/s.jsonl",
        ".local/share/opencode",
        ".local/share/opencode/opencode.db",
    ],
)
def test_a_path_that_cannot_be_looked_at_is_named(home, name):
    shutil.rmtree(path := home.path / name, ignore_errors=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(path)  # unlike a lack of permission, this stops root too
    assert fill(home.state) == [Uncounted(str(path), "Too many levels of symbolic links")]


def test_a_response_after_a_lost_write_is_found_in_a_row_that_costs_nothing(home):
    torn = json.dumps(row("progress"), separators=(",", ":")).encode()[:-5] + b"\0\0"
    path = append(home.projects / "p/s.jsonl", torn, call(1000))
    assert fill(home.state) == [Uncounted(str(path), "it has 1 damaged line(s)")]
    assert history(home)["responses"] == 1


def test_words_in_a_response_do_not_make_it_pass_for_a_row_that_costs_nothing(home):
    words = '"type":"progress" "type":"user" "type":"tool_result"'
    content = [{"type": "tool_use", "id": "t", "name": "x", "input": {"type": "progress"}}]
    rows = [call(1000, content=content), tool_result("x"), {"note": words} | call(2000)]
    compact = (json.dumps(x, separators=(",", ":")).encode() + b"\n" for x in rows)
    append(home.projects / "p/s.jsonl", *compact)
    assert filled(home)["responses"] == 2


def test_a_later_pass_reads_only_what_is_new(home, monkeypatch):
    large = append(home.projects / "p/large.jsonl", call(1000), tool_result("x" * (3 << 20)))
    append(home.projects / "p/small.jsonl", call(1000))
    fill(home.state)
    size, starts, read = large.stat().st_size, [], Cursor.read

    def noting(cursor, *arguments):
        starts.append(cursor.scanned)
        return read(cursor, *arguments)

    monkeypatch.setattr(Cursor, "read", noting)
    append(large, call(2000))
    assert (filled(home)["responses"], starts) == (3, [size])
    assert (filled(home)["responses"], starts) == (3, [size])


def test_every_root_counts_and_a_session_in_two_counts_once(home):
    put(home.settings, {"roots": {"claude-code": [str(home.path / "work")]}})
    shared = call(1000)
    append(home.projects / "p/s.jsonl", shared)
    append(home.path / "work/p/s.jsonl", shared, call(2000))
    assert filled(home)["responses"] == 2


def test_archived_and_compressed_files_count_once(home):
    content = (FIXTURES / FILES["codex"][0]).read_bytes()
    whole = replayed(put(home.path / "whole", content))
    put(home.path / ".codex/archived_sessions/rollout-c.jsonl.zst", zstd.compress(content))
    assert figures(filled(home)) == whole
    put(home.path / ".codex/sessions/2027/rollout-c.jsonl", content)
    assert figures(filled(home)) == whole


def test_a_row_in_a_sidecar_counts_though_the_main_file_has_not_changed(home, either_way):
    chats = shutil.copytree(FIXTURES / "cases/qwen-sidecar", home.path / ".qwen/projects/p/chats")
    content = (sidecar := chats / f"{ID}.telemetry.json").read_bytes()
    put(sidecar, content.splitlines(keepends=True)[0])
    fill(home.state)
    put(sidecar, content.rstrip())
    assert filled(home)["tokens"] == 30_040


def test_every_session_in_a_database_counts_however_old_and_also_after_it_is_deleted(
    home, either_way
):
    with closing(Database(home.path)) as database:
        for number in range(600):  # more than one batch
            database.step(f"s{number}", 1000, ago=86_400 * number)
        assert filled(home)["tokens"] == 600_000
        database.step("s599", 2000)
        assert filled(home)["tokens"] == 602_000
        with database.sql:
            database.sql.execute("DELETE FROM event WHERE aggregate_id = 's599'")
        database.step("new", 3000)
        assert filled(home)["tokens"] == 605_000


def test_a_new_price_reprices_the_history_also_where_the_files_are_gone(home, monkeypatch):
    monkeypatch.setattr(alone, "REPRICING_TURN", 0)  # so that it takes several turns
    usage = {"input_tokens": 1, "cache_read_input_tokens": 0, "output_tokens": 1000}
    path = append(home.projects / "p/s.jsonl", *(call(1, "mine", usage=usage) for _ in range(250)))
    assert filled(home)["usd"] == 0
    path.unlink()
    put(home.settings, "models: [{id: mine, price: {input: 0, output: 4}}]")
    assert filled(home)["usd"] == 1


def test_files_that_cannot_be_counted_are_named_each_time_until_they_are_mended(home):
    blind = [call(1000) for _ in range(3)]
    for response in blind:
        del response["message"]["usage"]
    copilot = (FIXTURES / "cases/copilot-1.0.78/events.jsonl").read_bytes().splitlines(True)
    files = {
        ".claude/projects/p/blind.jsonl": (lines(*blind), "Claude Code 2.1.358, whose format"),
        ".claude/projects/p/damaged.jsonl": (lines(b"{oops\n", call(1000)), "1 damaged line"),
        ".codex/sessions/rollout-1.jsonl": (b'{"other": 1}\n' * 3, "does not begin as Codex"),
        ".codex/sessions/rollout-2.jsonl.zst": (zstd.compress(b"x" * 99)[:-3], "is damaged"),
        ".copilot/session-state/s/events.jsonl": (
            b"".join(line for line in copilot if b"session.shutdown" not in line),
            "records its usage only when it exits",
        ),
        ".gemini/tmp/p/chats/session-1.json": (
            (FIXTURES / "cases/gemini-one-document.json").read_bytes()[:-50],
            "is damaged",
        ),
        ".local/share/opencode/opencode.db": (b"not a database" * 99, "not a database"),
    }
    paths = [put(home.path / name, content) for name, (content, _) in files.items()]
    make_old(home.path)
    os.mkfifo(pipe := home.projects / "p/pipe.jsonl")
    reasons = dict(zip(paths, (reason for _, reason in files.values()), strict=True))
    reasons[pipe] = "not a regular file"
    for _ in range(2):
        named = dict(fill(home.state))
        assert named.keys() == set(map(str, reasons))
        assert all(reason in named[str(path)] for path, reason in reasons.items()), named
    assert history(home)["responses"] == 1
    put(paths[1], lines(call(2000)))
    assert str(paths[1]) not in dict(fill(home.state))


def test_files_that_are_known_to_cost_nothing_are_not_named(home):
    log = (FIXTURES / "cases/pi-debug_transcript.jsonl").read_bytes()
    put(home.path / ".pi/agent/sessions/p/debug.jsonl", log)
    stub = (FIXTURES / FILES["gemini"][0]).read_bytes().splitlines(keepends=True)[:2]
    put(home.path / ".gemini/tmp/p/chats/session-1.jsonl", b"".join(stub))
    put(home.path / ".codex/sessions/rollout-1.jsonl", '{"timestamp": "20')
    append(home.projects / "p/s.jsonl", call(1000), b'{"half": "a ro')
    assert filled(home)["responses"] == 1


def test_progress_rises_to_the_size_of_what_is_new(home):
    paths = [append(home.projects / f"p/{n}.jsonl", tool_result("x" * 400_000)) for n in "ab"]
    size, told = sum(path.stat().st_size for path in paths), []
    fill(home.state, lambda *figures: told.append(figures))
    assert told == sorted(told)
    assert (len(set(told)), told[-1]) == (4, (size, size))
