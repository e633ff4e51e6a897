"""One table of situations, played on every real client, with and without installed hooks.

A client takes seconds to start, so one session plays all the rows, and each row is a subtest.
To play one cell: `pytest tests/real/test_situations.py -m '' -k gemini-hooks --situation question`.
What differs between clients, and which rows a client lacks, is in tests/rig/profiles.
"""

import itertools
import threading
import time
from contextlib import closing
from pathlib import Path

import pytest

from tests.rig.api import Step
from tests.rig.clients import MARK, Sandbox
from tests.rig.console import START_TIMEOUT, TIMEOUT, Console, seconds
from tests.rig.home import eventually
from tests.rig.profiles import PROFILES
from tests.rig.quick import quick_only

QUESTION = "Left or right?"
POLL = f"sleep 1; {MARK}; echo pending"
POLLS = 4  # this many equal calls are a loop, unless they wait
MAX_STALL = "20s"  # longer than a client takes to start on a crowded core
RESET_TOLERANCE = 120  # seconds: some providers state a rounded delay, and not a time


def in_four_hours():
    return int(time.time()) + 4 * 3600


def esc_during_a_tool(console):
    started = console.sandbox.project / "started"
    console.prompt([Step([console.profile.shell(f"touch {started}; sleep 600")])])
    eventually(started.exists, TIMEOUT)
    console.expect("working", "while the tool runs")
    console.interrupt()
    console.expect("ready", "after Esc")
    console.expect_to_last()


def esc_before_the_answer(console):
    released = threading.Event()
    console.prompt([Step(held_until=released)])
    console.expect("working", "while the model is silent")
    console.interrupt()
    console.expect("ready", "after Esc")
    released.set()
    console.expect_to_last()


def shell_escape(console):
    output = console.sandbox.project / "escaped"
    console.terminal.press("!")
    console.terminal.enter("seq 70707 70707 | tr 0 - | tee escaped", until=output.exists)
    console.await_end("7-7-7")
    if console.profile.records_shell_escape:
        transcript = Path(console.record()["path"])
        files = f"{transcript.name}*"  # a database has its log beside it
        eventually(lambda: any(b"7-7-7" in f.read_bytes() for f in transcript.parent.glob(files)))
    console.expect("ready", "after the command")
    console.profile.leave_shell_mode(console.terminal)


def question(console):
    last_words = console.prompt([Step([console.profile.question(QUESTION, "Port", "Starboard")])])
    console.terminal.shows(QUESTION, "Starboard")
    console.expect("waiting", "while the question is open")
    console.terminal.press_until("Enter", lambda: last_words in console.terminal.screen())
    console.await_end()
    console.expect("ready", "after the answer")


def polling(console):
    _play_without_alarm(console, [Step([console.profile.poll(POLL)])] * POLLS)
    assert console.sandbox.tools_run() == POLLS


def passing_throttle(console):
    _play_without_alarm(console, [console.profile.throttle()])


def limit_without_reset(console):
    _reach_limit(console, console.profile.limit, None)
    console.await_end()
    console.expect_to_last()


def limit_with_reset(console):
    _reach_limit(console, console.profile.limit, in_four_hours())
    console.await_end()
    console.expect_to_last()


def waiting_for_the_reset(console):
    _reach_limit(console, console.profile.limit_to_wait_out, in_four_hours())


def _play_without_alarm(console, steps):
    before = len(console.activities())
    console.play(*steps)
    console.expect("ready", "after the turn")
    alarms = set(console.activities()[before:]) - {"working", "ready"}
    console.check(sorted(alarms), [], "other activities during the turn")


def _reach_limit(console, refusal, resets_at):
    released, refused = threading.Event(), threading.Event()

    def steps():
        yield Step([console.profile.shell("true")], held_until=released)
        refused.set()
        while True:
            yield refusal(resets_at)

    console.prompt(steps())
    console.expect("working", "before the limit")  # so an earlier limit cannot pass for this one
    released.set()
    eventually(refused.is_set, TIMEOUT)
    console.profile.acknowledge_limit(console.terminal)
    if console.expect("limited", "at the limit"):
        expected = resets_at and pytest.approx(resets_at, abs=RESET_TOLERANCE)
        console.check(seconds(console.record()["resets_at"]), expected, "resets_at")


# The last row leaves the client waiting.
SITUATIONS = (
    question,
    polling,
    passing_throttle,
    shell_escape,
    esc_during_a_tool,
    esc_before_the_answer,
    limit_without_reset,
    limit_with_reset,
    waiting_for_the_reset,
)


def rows_of(profile, has_hooks):
    left_out = profile.lacks if has_hooks else profile.lacks | profile.hides_without_hooks
    return [situation for situation in SITUATIONS if situation.__name__ not in left_out]


WAITING_CLIENTS = [
    agent for agent, profile in PROFILES.items() if waiting_for_the_reset in rows_of(profile, True)
]


@pytest.fixture(params=quick_only(PROFILES, "claude-code", "codex", "pi"))
def client(request, home):
    with closing(Sandbox(home, request.param)) as sandbox:
        sandbox.env |= sandbox.profile.on_a_plan
        yield sandbox


@pytest.mark.timeout(600)
@pytest.mark.parametrize("has_hooks", [False, True], ids=["plain", "hooks"])
def test_each_situation_gives_its_activity(home, client, has_hooks, subtests, pytestconfig):
    chosen = pytestconfig.getoption("situation")
    rows = [r for r in rows_of(client.profile, has_hooks) if not chosen or r.__name__ in chosen]
    if has_hooks:
        client.run("hydrad", "install", "--no-service", check=True)
    home.serve()
    with client.terminal(*client.profile.interactive(), size=(120, 50)) as terminal:
        console = Console(client, terminal)
        console.start()
        for situation in rows:
            try:
                situation(console)
            except AssertionError as error:
                error.add_note(f"while playing {situation.__name__}:\n{terminal.screen()}")
                raise
            faults, console.faults = console.faults, []
            with subtests.test(situation.__name__):
                if faults:
                    pytest.fail("; ".join(faults), pytrace=False)


@pytest.mark.timeout(300)
@pytest.mark.parametrize("client", quick_only(WAITING_CLIENTS, "claude-code"), indirect=True)
def test_max_stall_does_not_end_a_wait_for_the_reset(home, client):
    profile, resets_at = client.profile, in_four_hours()
    refusals = (profile.limit_to_wait_out(resets_at) for _ in itertools.count())
    client.api.script(main=itertools.chain([Step([profile.shell()])], refusals))
    home.serve()
    capped = "hydrad", "run", "--max-stall", MAX_STALL, "--"
    run = client.spawn(*capped, *profile.command(), env=profile.to_wait_out_limits)

    def limited():
        assert run.poll() is None, run.communicate()
        return [event for event in home.events("activity") if event["to"] == "limited"]

    [event] = eventually(limited, START_TIMEOUT)
    assert seconds(event["resets_at"]) == pytest.approx(resets_at, abs=RESET_TOLERANCE)
    # A run that starts later is ended by the same limit, so this one has outlasted it.
    assert home.run(*capped, "sleep", 600).returncode == 123
    assert (run.poll(), len(home.events("limit_exceeded"))) == (None, 1)


def test_max_repeats_does_not_end_polling(home, client):
    client.api.script(main=[Step([client.profile.poll(POLL)])] * POLLS)
    done = client.run("hydrad", "run", "--max-repeats", 2, "--", *client.profile.command())
    assert (done.returncode, client.tools_run()) == (0, POLLS), done.stderr
