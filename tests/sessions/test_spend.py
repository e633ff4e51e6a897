"""What sessions spend: against the clients' own ledgers, and from made-up rows."""

import json
import shutil
from contextlib import closing
from os.path import getsize

import anyio
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.rig.home import FIXTURES, put
from tests.rig.in_process import InProcess
from tests.rig.replay import final, replay_file
from tests.rig.transcripts import append, call, codex_count, codex_start

LEDGERS = sorted(FIXTURES.glob("spend/*"))
MILLION = {"input_tokens": 0, "cache_read_input_tokens": 10, "output_tokens": 1_000_000}


def totals(records):
    spends = [record["spend"] for record in records]
    return [round(sum(x[key] for x in spends), 7) for key in ("tokens", "usd", "side_usd")]


def replayed(folder):
    events = [event for path in sorted(folder.rglob("*.jsonl")) for event in replay_file(path)]
    return totals({event["session"]: event for event in events}.values())


def registry(home, price):
    put(home.registry, f"models:\n  - id: mine\n    price: {price}\n")


@pytest.mark.parametrize("folder", LEDGERS, ids=lambda folder: folder.name)
def test_tokens_and_dollars_equal_the_ledger(folder):
    ledger = json.loads((folder / "spend.json").read_text())
    tokens, usd, side_usd = replayed(folder)
    assert tokens == ledger["on_disk"]["tokens"]
    if ledger["on_disk"]["usd"]:
        assert usd == pytest.approx(ledger["on_disk"]["usd"], abs=1e-6)
        # `kill -9` took one process's total with it, and only its rows are left.
        lost = 0.015 if folder.name == "interactive" else 0
        assert usd + side_usd == pytest.approx(ledger["client_usd"] - lost, abs=1e-4)


@settings(max_examples=25)
@given(st.sampled_from(LEDGERS), st.data())
def test_any_split_of_the_files_with_restarts_anywhere_gives_the_same_totals(home, folder, data):
    for used in home.path.iterdir():
        shutil.rmtree(used)
    put(home.settings, "idle_timeout: 36500d")
    root = home.path / (".codex" if (folder / "sessions").exists() else ".claude")
    # A client's total comes after its subagents' rows, so their files are finished first.
    files = sorted(folder.rglob("*.jsonl"), key=lambda path: (-len(path.parts), path))
    unwritten = {root / path.relative_to(folder): path.read_bytes() for path in files}
    writes = st.tuples(
        st.sampled_from(list(unwritten)),
        st.floats(0, 0.9),
        st.sampled_from(["on", "save", "kill"]),
    )
    steps = [*data.draw(st.lists(writes, max_size=4)), *((path, 1, "on") for path in unwritten)]

    async def follow():
        await (daemon := InProcess(home)).start()
        for path, share, then in steps:
            size = int(share * len(rest := unwritten[path]))
            append(path, rest[:size])
            unwritten[path] = rest[size:]
            await daemon.read_everything()
            if then == "save":
                await daemon.save()
            if then != "on":
                daemon.kill()
                await daemon.start()
        with closing(daemon.daemon):
            return daemon.sessions()

    assert totals(anyio.run(follow)) == replayed(folder)


def test_a_model_with_no_price_is_not_free():
    spend = final(call(1000, "made-up-model"))["spend"]
    assert (spend["usd"], spend["unpriced"]) == (0, 1020)


@pytest.mark.parametrize("model", ["mine", "claude-sonnet-4-6"])
def test_the_users_registry_sets_or_replaces_a_price(home, model):
    put(home.registry, f"models:\n  - id: {model}\n    price: {{input: 0, output: $2.50}}\n")
    assert final(call(10, model, usage=MILLION))["spend"]["usd"] == pytest.approx(2.5)


@pytest.mark.parametrize("order", [1, -1])
def test_each_spelling_keeps_its_own_price_and_the_plainest_stands_for_the_rest(home, order):
    plain = "claude-opus-4-8"
    prices = {plain: 7, f"us.anthropic.{plain}-v1:0": 1, f"{plain}[1m]": 9}
    entries = [{"id": id, "price": {"input": 0, "output": usd}} for id, usd in prices.items()]
    put(home.registry, json.dumps({"models": [{"id": plain}, *entries[::order]]}))
    prices |= {f"{plain}-20270101": 7, f"{plain}-20270101[1m]": 9}
    for model, usd in prices.items():
        assert final(call(10, model, usage=MILLION))["spend"]["usd"] == pytest.approx(usd), model


@pytest.mark.parametrize("amount", ["-1", ".nan", "cheap"])
def test_a_bad_price_is_refused_with_its_field(home, amount):
    registry(home, f"{{input: 1, output: {amount}}}")
    done = home.run("hydrad", "replay", put(home.path / "s.jsonl", ""))
    assert (done.returncode, "output" in done.stderr, "such as 5" in done.stderr) == (1, True, True)


@pytest.mark.parametrize("count", [-5, 10**30, 1e308, "9"])
def test_a_hostile_count_neither_lowers_a_total_nor_overflows_it(count):
    honest = call(50_000)
    spend = final(honest, call(60_000, usage={"output_tokens": count}), call(70_000))["spend"]
    assert final(honest)["spend"]["usd"] < spend["usd"] < 1


def test_a_response_counts_once_at_its_largest_output():
    rows = [call(1000, id="a", usage={"output_tokens": n}) for n in (1, 300, 200)]
    assert final(*rows)["spend"]["tokens"] == 1300


def test_a_window_that_the_catalogue_knows_is_not_assumed():
    record = final(call(190_000, "gemini-2.5-pro"))
    assert (record["window"] > 1_000_000, record["mode"]) == (True, "normal")


def test_a_codex_rewind_takes_nothing_back_from_the_session_or_its_run(daemon):
    folder, run = daemon.path / ".codex/sessions", daemon.client.run_start(max_cost=99)["run"]

    def spends(path, *rows):
        """The session's tokens and the run's, after these rows."""
        append(path, *rows)
        told = {"session_id": "c", "hook_event_name": "Stop", "transcript_path": str(path)}
        daemon.hook(told, "--agent", "codex", env={"HYDRAD_RUN": run})
        counters = daemon.client.run_charge(run)["counters"]
        return daemon.session("c")["spend"]["tokens"], counters["tokens"]

    first = append(folder / "2027/01/02/rollout-1-c.jsonl", *codex_start("c"), codex_count(100))
    start = codex_start("c", history_base={"thread_id": "c", "end_byte_offset": getsize(first)})
    assert spends(first, codex_count(200, 300)) == (300, 300)
    second, third = (folder / f"2027/01/03/rollout-{n}-c_{n}.jsonl" for n in (2, 3))
    assert spends(second, *start, codex_count(150, 250)) == (450, 450)
    assert spends(third, *start, codex_count(120, 220)) == (570, 570)
    assert replay_file(third)[-1]["spend"]["tokens"] == 570
