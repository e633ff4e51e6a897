"""`--handoffs` off its happy path, which is in the conformance suite."""

import itertools
import json
import uuid

import pytest

from hydrad.runs.run import NOTE_STEPS
from tests.rig.api import Step
from tests.rig.clients import MARK, bash, claude
from tests.rig.home import eventually

FULL = 150_000


def hand_off(client, *flags, command=None, **options):
    report = client.home.path / "report"
    ours = "--stop-at", "70%", "--handoffs", 1, "--report", report, *flags
    done = client.run("hydrad", "run", *ours, "--", *(command or claude()), **options)
    print(done.stderr)
    eventually(lambda: not client.left_running())
    return done, json.loads(report.read_text())


def always_full():
    return (Step([bash(f"{MARK} # {n}")], FULL) for n in itertools.count())


def test_a_task_on_stdin_and_the_flags_carry_over_but_the_session_does_not(real_claude):
    real_claude.api.script(main=[Step([bash()], FULL), Step([bash()]), Step(text="finished")])
    first = str(uuid.uuid4())
    command = claude("--output-format=json", "--session-id", first)
    done, report = hand_off(real_claude, command=command, input="RUN:main")
    result = json.loads(done.stdout)
    assert (done.returncode, result["result"], real_claude.tools_run()) == (0, "finished", 2)
    assert report["sessions"] == [first, result["session_id"]]
    assert {answer.model for answer in real_claude.api.ledger} == {"claude-sonnet-4-6"}


def test_when_the_hand_offs_run_out_it_says_how_to_resume(home, real_claude):
    real_claude.api.script(main=always_full())
    done, report = hand_off(real_claude)
    assert (done.returncode, report["outcome"], report["handoffs"]) == (122, "context", 1)
    assert "no hand-off is left" in done.stderr
    assert f"claude --resume {report['sessions'][1]}" in done.stderr
    assert len(real_claude.api.prompts("note")) == len(home.events("run_stopped")) == 1


def test_an_agent_that_writes_no_note_ends_the_run(real_claude):
    real_claude.api.script(main=always_full(), note=always_full())
    done, report = hand_off(real_claude)
    assert (done.returncode, report["outcome"], report["handoffs"]) == (122, "context", 0)
    assert (real_claude.tools_run(), len(real_claude.api.prompts("note"))) == (1, NOTE_STEPS)
    assert "no note" in done.stderr
    assert f"claude --resume {report['sessions'][0]}" in done.stderr


def test_codex_gets_no_tool_while_it_writes_its_note(real_codex):
    shell = real_codex.profile.shell
    patch = "*** Begin Patch\n*** Add File: patched\n+x\n*** End Patch"
    tries = [Step([shell(), ("apply_patch", {"input": patch})], 201_000) for _ in range(6)]
    real_codex.api.script(
        main=[Step([shell()], 200_000), Step(text="finished")],
        note=[*tries, Step(text="a note", used=201_000)],
    )
    done, report = hand_off(real_codex, command=real_codex.profile.command("-"), input="RUN:main")
    assert (done.returncode, done.stdout, report["handoffs"]) == (0, "finished\n", 1)
    assert (real_codex.tools_run(), (real_codex.project / "patched").exists()) == (1, False)


@pytest.mark.parametrize(("limit", "notes"), [("100k", 0), ("200k", 1)])
def test_no_leg_starts_once_the_budget_is_spent(real_claude, limit, notes):
    real_claude.api.script(main=always_full(), note=[Step(used=FULL)])
    done, report = hand_off(real_claude, "--max-tokens", limit)
    assert (done.returncode, report["exceeded"], report["handoffs"]) == (123, "tokens", 0)
    assert len(real_claude.api.ledger) == 1 + notes


def test_a_daemon_that_is_killed_during_the_note_loses_nothing(daemon, real_claude):
    def note():
        daemon.kill()
        yield Step(text="a note", used=FULL)

    real_claude.api.script(main=[Step([bash()], FULL), Step([bash()]), Step()], note=note())
    done, report = hand_off(real_claude)
    assert (done.returncode, report["handoffs"], len(report["sessions"])) == (0, 1, 2)
    assert report["counters"]["tokens"] == sum(real_claude.api.served("step").values())
    assert len(daemon.events("run_handed_off")) == 1


def test_a_signal_reaches_a_later_session(home, real_claude):
    real_claude.api.script(main=[Step([bash()], FULL), Step([bash(f"{MARK}; sleep 100")])])
    run = real_claude.spawn("hydrad", "run", "--stop-at=70%", "--handoffs=1", "--", *claude())
    eventually(lambda: real_claude.tools_run() == 2, timeout=80)
    run.terminate()
    run.communicate(timeout=30)
    assert (run.returncode, home.events("run_ended")[0]["outcome"]) == (143, "stopped")
    eventually(lambda: not real_claude.left_running())


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--stop-at 70% -- claude hello", "headless"),
        ("--stop-at 70% -- claude -p", "needs a task"),
        ("--stop-at 70% -- true", "needs an agent"),
        ("-- claude -p hello", "--stop-at"),
    ],
)
def test_what_cannot_be_handed_off_is_refused(real_claude, words, cause):
    done = real_claude.run("hydrad", "run", "--handoffs", 1, *words.split())
    assert (done.returncode, real_claude.api.ledger) == (125, [])
    assert cause in done.stderr
