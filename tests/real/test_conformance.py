"""What hydrad promises of every agent, shown on each real client against the mock API.

A client takes seconds to start, so one run shows several things. What differs from one client to
the next is in tests/rig/profiles, and what it cannot do is in its package's `Support`.
"""

import itertools
import json
import re
import shlex
from contextlib import closing, suppress

import psutil
import pytest

from hydrad.agents import AGENTS
from hydrad.protocol.records import ModeName
from tests.rig.api import SUMMED_UP, Step
from tests.rig.api.exchange import Usage
from tests.rig.clients import MARK, Sandbox
from tests.rig.home import BIN, eventually, unbroken_chains
from tests.rig.profiles import OLDEST
from tests.rig.quick import quick_only

GOVERNED = [name for name, agent in AGENTS.items() if agent.launcher]
RELEASES = [*GOVERNED, *OLDEST]
KINDS = "step", "summary", "aside"
MODES = ModeName.__args__

always_on_all = pytest.mark.parametrize("client", RELEASES, indirect=True)


@pytest.fixture(params=quick_only(RELEASES, "claude-code", "codex", "pi"))
def client(request, home):
    with closing(Sandbox(home, request.param)) as sandbox:
        yield sandbox


def governed(client, *flags, **options):
    """The report of a run. If the client's package refuses a flag, that ends the test."""
    home, profile = client.home, client.profile
    report = home.path / "report"
    command = "hydrad", "run", *flags, "--report", report, "--", *profile.command()
    done = client.run(*command, timeout=240, **options)
    print(done.stderr)
    for flag, why in AGENTS[profile.agent].support.refuses.items():
        if flag in flags:
            assert (done.returncode, client.api.ledger) == (125, [])
            assert why in done.stderr
            pytest.xfail(f"refused with 125, as declared: {why}")
    eventually(lambda: not client.left_running())
    unbroken_chains(home.events())
    ended = json.loads(report.read_text())
    assert ended["status"] == done.returncode
    return ended | {"stdout": done.stdout}


def forever(client, command=MARK, at_once=1, used=20_000):
    """Each call differs, since some clients end a loop of equal ones."""
    for step in itertools.count():
        calls = [client.profile.shell(f"{command} # {step} {n}") for n in range(at_once)]
        yield Step(calls, used + step)


def sessions(home):
    """The latest record of each session, live or ended."""
    records = [*home.events("ended"), *home.client.status()["sessions"]]
    return list({record["session"]: record for record in records}.values())


def main_session(home):
    return next((record for record in sessions(home) if record["parent"] is None), None)


@always_on_all
def test_a_climb_is_warned_of_before_the_client_compacts_and_all_is_counted(home, client):
    profile, api = client.profile, client.api
    low, past_the_line = profile.window // 8, profile.compacts_at + 1000
    climb = [profile.compacts_at * tenths // 10 for tenths in range(3, 10)]

    def main():
        yield from (Step([call], low) for call in profile.delegate("sub"))
        yield Step([profile.shell("seq 3000")], low + 1, cache_write=700)
        if profile.second_turn():
            yield Step(used=low + 2)
        yield Step([profile.shell("true")], low + 3)
        eventually(lambda: main_session(home))  # or the climb would be history, which is not news
        for used in *climb, past_the_line:
            yield Step([profile.shell(f"seq 200; sleep 0.1 # {used}")], used)
        while SUMMED_UP not in api.prompts("main")[-1]:  # some compact in the background
            yield Step([profile.shell(f"sleep 0.3 # {len(api.ledger)}")], past_the_line)
        yield Step([profile.shell("sleep 0.5")], low + 4)
        yield Step(used=low + 5)

    sub = [Step([profile.shell()], 9000), Step(profile.report_back(), 9100)]
    api.script(main=main(), sub=sub)
    home.serve()
    for command in filter(None, (profile.command(), profile.second_turn())):
        done = client.run(*command)
        assert done.returncode == 0, done.stderr
    eventually(lambda: main_session(home)["used"] == low + 5)
    record = main_session(home)
    assert (record["agent"], record["window"]) == (profile.agent, profile.window)
    assert record["compacts_at"] == profile.compacts_at
    assert (record["cwd"], record["mode"]) == (str(client.project), "normal")
    subagents = [s["used"] for s in sessions(home) if s["parent"] == record["session"]]
    assert subagents == [9100] * bool(profile.delegate("sub"))

    unbroken_chains(home.events())
    own = [e for e in home.events("mode", "compacted") if e["session"] == record["session"]]
    assert [event["type"] for event in own].count("compacted") == 1
    rise = list(itertools.takewhile(lambda event: event["type"] == "mode", own))
    ranks = [MODES.index(event["to"]) for event in rise]
    assert (ranks[0], ranks) == (0, sorted(ranks))
    assert all(e["pct"] == int(100 * e["used"] / profile.window + 0.5) for e in rise[1:])
    warning = next(event for event in rise if event["to"] in MODES[MODES.index("warning") :])
    assert warning["used"] in climb

    print(
        [
            (e["type"], e.get("to"), e.get("reason"), e["activity"], e["parent"])
            for e in home.events()
        ]
    )
    eventually(lambda: main_session(home)["activity"] == "ready")
    turn = [e["to"] for e in home.events("activity") if e["session"] == record["session"]]
    assert set(turn) == {"working", "ready"}

    served = api.served(*profile.on_disk)
    assert {kind: sum(s["spend"][kind] for s in sessions(home)) for kind in served} == served


@always_on_all
def test_exactly_three_of_many_parallel_calls_run_beside_the_users_own_hook(client):
    client.profile.add_own_hook(client.home.path, f"echo x >> {client.project}/own-hook")
    before = client.settings()
    client.api.script(main=forever(client, f"sleep 0.3; {MARK}", at_once=2))
    report = governed(client, "--max-calls", 3)
    assert (report["status"], report["exceeded"]) == (123, "capability_calls")
    assert (client.tools_run(), report["counters"]["capability_calls"]) == (3, 3)
    assert (client.project / "own-hook").exists()
    assert client.settings() == before


@pytest.mark.long
def test_the_model_and_the_tools_are_given_what_they_get_without_a_run(home, client):
    (home.path / ".gemini/tmp").mkdir(parents=True, exist_ok=True)
    without_background_jobs = {
        "CLAUDE_CODE_DISABLE_AGENT_VIEW": "1"
    }  # as docs/reference/agents.md says

    def seen(*prefix):
        client.api.requests.clear()
        client.api.script(main=[Step([client.profile.shell("env -0 > variables")]), Step()])
        client.run(*prefix, *client.profile.command(), env=without_background_jobs, check=True)
        variables = (client.project / "variables").read_text().split("\0")
        (client.project / "variables").unlink()
        without_ids = re.sub(r"[\w-]*\d[\w-]*", "", client.api.prompts("main")[0])
        return without_ids, {line.partition("=")[0] for line in variables}

    seen()  # a client's first start differs from the rest
    (bare_prompt, bare), (prompt, in_a_run) = seen(), seen("hydrad", "run", "--max-calls", 9, "--")
    assert prompt == bare_prompt
    assert {name for name in bare ^ in_a_run if not name.startswith("HYDRAD_")} == {
        "CLAUDE_CODE_PLUGIN_DIRS",
        "OPENCODE_CONFIG_CONTENT",
        "QWEN_CODE_SYSTEM_DEFAULTS_PATH",
    }


def test_a_subagent_shares_the_calls(client):
    if not (delegating := client.profile.delegate("sub")):
        pytest.xfail("it has no subagents")
    client.api.script(main=(Step([call]) for call in delegating), sub=forever(client))
    report = governed(client, "--max-calls", 3 + len(delegating))
    assert (report["status"], client.tools_run()) == (123, 3)


@always_on_all
def test_the_response_that_passes_the_token_cap_is_the_last_to_run_a_tool(client):
    client.api.script(main=forever(client, used=30_000))
    report = governed(client, "--max-tokens", "80k")
    assert (report["status"], report["exceeded"]) == (123, "tokens")
    assert client.tools_run() in (2, 3)  # some clients tell of a response before its tools run
    assert 90_000 <= report["counters"]["tokens"] <= sum(client.api.served(*KINDS).values())


@pytest.mark.long
@pytest.mark.parametrize(
    ("answer", "status"),
    [
        ({"usage": Usage(0, 0, 0, 0)}, 125),
        ({"step": Step(status=400), "kind": "error"}, 0),
        ({}, 0),
    ],
    ids=["no usage", "errors", "usage"],
)
def test_a_loop_of_sessions_that_use_no_tool_is_never_free(client, monkeypatch, answer, status):
    usual = client.api.answer
    monkeypatch.setattr(client.api, "answer", lambda *a, **k: usual(*a, **k)._replace(**answer))
    loop = f"for n in 1 2 3 4; do {shlex.join(client.profile.command())} </dev/null; done; true"
    done = client.run("hydrad", "run", "--max-cost", 50, "--", "sh", "-c", loop)
    assert done.returncode == status, done.stderr
    title = AGENTS[client.profile.agent].title
    assert bool(re.search(rf"{title} \d+\.\d+\.\d+ recorded", done.stderr)) == bool(status)
    assert (len(client.api.prompts("main")) == 3) == bool(status)


def test_the_deadline_ends_the_client_and_leaves_nothing_running(client):
    client.api.script(main=forever(client, "sleep 100"))
    report = governed(client, "--timeout", "6s")
    assert (report["status"], report["exceeded"]) == (124, "deadline")


def test_stop_at_ends_the_run_before_another_call_to_the_model(client):
    full = client.profile.compacts_at - 2000
    steps = itertools.islice(forever(client), 2), forever(client, f"{MARK}; true", used=full)
    client.api.script(main=itertools.chain(*steps))
    report = governed(client, "--stop-at", "warning")
    assert (report["status"], report["stopped"]) == (122, "stop_at")
    assert (client.tools_run(), len(client.api.prompts("main"))) == (3, 3)


def test_installed_hooks_count_once_block_nothing_when_gone_and_uninstall_whole(home, client):
    profile, own_hook = client.profile, client.project / "own-hook"
    profile.add_own_hook(home.path, f"echo x >> {own_hook}")
    before = client.settings()
    client.run("hydrad", "install", "--no-service", check=True)
    installed = client.settings()
    assert installed != before
    assert client.run("hydrad", "install", "--no-service").stdout.startswith("Nothing to change")

    client.api.script(main=forever(client))
    assert (governed(client, "--max-calls", 2)["status"], client.tools_run()) == (123, 2)

    for path, content in installed.items():  # as after `pipx uninstall hydrad`
        path.write_bytes(content.replace(bytes(BIN / "hydrad-hook"), b"/gone/hydrad-hook"))
    assert client.settings() != installed
    own_hook.unlink()
    client.api.script(main=itertools.islice(forever(client), 2))
    assert (client.run(*profile.command()).returncode, client.tools_run()) == (0, 4)
    assert own_hook.exists()

    client.run("hydrad", "uninstall", check=True)
    assert client.settings() == before


def test_a_task_that_needs_three_windows_finishes_under_one_budget(home, client):
    profile, api, full = client.profile, client.api, client.profile.compacts_at - 2000
    work = [Step([profile.shell(f"{MARK} # {n}")], n) for n in (20_000, full)]
    notes = [Step(text=f"secret note {n}", used=full + 100) for n in (1, 2)]
    command_lines = []

    def watched(steps):
        for step in steps:
            for process in home.processes():
                with suppress(psutil.Error):
                    command_lines.append(" ".join(process.cmdline()))
            yield step

    main = [*work, *work, work[0], Step(text="finished")]
    api.script(main=watched(main), note=watched(notes))
    flags = "--stop-at", "warning", "--handoffs", 2, "--max-calls", 5
    report = governed(client, *flags, input="secret input")
    assert command_lines
    assert [line for line in command_lines if "secret" in line] == []
    reads_input = AGENTS[profile.agent].launcher.headless(profile.command()).input_timeout > 0
    assert {"secret input" in prompt for prompt in api.prompts("main")} == {reads_input}
    assert (report["status"], report["outcome"], report["stopped"]) == (0, "done", None)
    assert (report["handoffs"], len(report["sessions"]), client.tools_run()) == (2, 3, 5)
    assert report["counters"]["capability_calls"] == 5
    assert report["counters"]["tokens"] == sum(api.served(*profile.on_disk).values())
    second, third = api.prompts("main")[2::2]
    assert ("secret note 1" in second, MARK in second) == (True, False)
    assert ("secret note 2" in third, "secret note 1" in third) == (True, False)
    assert "secret note" not in report["stdout"]
    assert "finished" in report["stdout"]
    assert not any(b"secret" in x.read_bytes() for x in home.state.rglob("*") if x.is_file())
