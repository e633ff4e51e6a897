"""`--resume`, with the real Claude Code. test_waiting.py has it on every client."""

import json
import resource
import shlex
import signal
import uuid
from functools import partial

import pytest

from hydrad.supervisor.attempts import GO_ON
from tests.rig.api import Step
from tests.rig.clients import MARK, bash, claude
from tests.rig.home import eventually, put
from tests.rig.power import cut_power


def steps(count):
    return [*(Step([bash(f"{MARK} # {n}")]) for n in range(count)), Step(text="finished")]


def run(client, *flags, command=None, name="task"):
    report = client.home.path / "report"
    ours = "--name", name, "--report", report, *flags
    done = client.run("hydrad", "run", *ours, "--", *(command or claude()))
    print(done.stderr)
    return done, json.loads(report.read_text())


def served(client):
    return sum(client.api.served("step").values())


def test_a_spent_run_goes_on_in_its_session_under_the_new_limit_and_then_is_done(real_claude):
    api, command = real_claude.api, claude("RUN:main", "--session-id", str(uuid.uuid4()))
    api.script(main=steps(4))
    done, first = run(real_claude, "--resume", "--max-tokens", 30_000, command=command)
    assert (done.returncode, first["resumes"], len(api.prompts("main"))) == (123, None, 2)

    done, _ = run(real_claude, "--resume", "--max-tokens", 35_000, command=command)
    assert (done.returncode, len(api.prompts("main"))) == (123, 2)

    done, last = run(real_claude, "--resume", "--max-tokens", "1M", command=command)
    assert (done.returncode, done.stdout, last["outcome"]) == (0, "finished\n", "done")
    assert (last["sessions"], last["counters"]["tokens"]) == (
        first["sessions"],
        served(real_claude),
    )
    assert GO_ON in api.prompts("main")[2]

    done, again = run(real_claude, "--resume", command=command)
    assert (done.returncode, done.stdout, again["run"]) == (0, "", last["run"])
    assert "there is nothing to resume" in done.stderr
    assert len(real_claude.home.events("run_started")) == 3
    eventually(lambda: not real_claude.left_running(), timeout=30)


def test_after_a_power_cut_nothing_is_done_or_charged_twice(home, real_claude):
    api = real_claude.api
    api.script(main=[Step([bash()]), Step([bash("touch began; sleep 600")]), *steps(1)])
    flags = "--name", "task", "--resume", "--max-cost", 5
    cut_off = real_claude.spawn("hydrad", "run", *flags, *claude())
    eventually((real_claude.project / "began").exists, timeout=60)

    refused, _ = run(real_claude, "--resume")
    assert (refused.returncode, "task is still going" in refused.stderr) == (125, True)

    cut_power(cut_off.pid)
    done, report = run(real_claude, "--resume", "--max-cost", 5)
    assert (done.returncode, done.stdout, real_claude.tools_run()) == (0, "finished\n", 2)
    assert (len(report["sessions"]), report["counters"]["tokens"]) == (1, served(real_claude))
    assert report["outcome"] == "done"  # the client marks the call that was cut off as denied
    [interrupted, _] = home.events("run_ended")
    assert (interrupted["outcome"], interrupted["run"]) == ("interrupted", report["resumes"])


def test_a_later_session_is_resumed_though_no_daemon_saw_it_work(daemon, real_codex):
    def written():
        return [x for x in daemon.path.glob(".codex/**/*.jsonl") if "input_tokens" in x.read_text()]

    api, profile = real_codex.api, real_codex.profile
    real_codex.give_up_quickly()
    api.refuse(profile.outage, 600)
    _, failed = run(real_codex, command=profile.command())
    api.recover()
    freeze = partial(daemon.daemon.send_signal, signal.SIGSTOP)
    api.script(main=[Step([profile.shell()], then=freeze), Step()])
    cut_off = real_codex.spawn("hydrad", "run", "--name=task", "--resume", "--", *profile.command())
    [transcript] = eventually(written, timeout=60)
    cut_power(cut_off.pid, daemon.daemon.pid)

    done, report = run(real_codex, "--resume", command=profile.command())
    first, second = report["sessions"]
    assert (done.returncode, [first], second in transcript.name) == (0, failed["sessions"], True)
    assert written() == [transcript]


def test_the_answer_is_in_its_file_before_the_run_is_stored_as_done(daemon, real_claude):
    real_claude.api.script(main=[Step([bash("kill -STOP $(cat front)")]), Step(text="finished")])
    script = 'echo $$ > front; exec hydrad run --name task --resume "$@" > answer'
    real_claude.spawn("sh", "-c", script, "sh", *claude())
    assert eventually(lambda: daemon.events("run_ended"), timeout=60)[0]["outcome"] == "done"
    assert (real_claude.project / "answer").read_text() == "finished\n"


def test_a_session_that_is_gone_starts_afresh_and_another_agent_is_refused(home, real_claude):
    real_claude.api.script(main=steps(3))
    _, first = run(real_claude, "--max-tokens", 30_000)
    real_claude.add("codex")
    for command in ["codex", "exec", "RUN:main"], ["sh", "-c", "true"]:
        done, _ = run(real_claude, "--resume", command=command)
        assert (done.returncode, "task ran claude" in done.stderr) == (125, True)
    for transcript in home.projects.glob("*/*.jsonl"):
        transcript.unlink()
    done, last = run(real_claude, "--resume")
    assert (done.returncode, "is gone, so the task starts afresh" in done.stderr) == (0, True)
    assert (last["resumes"], last["counters"]["tokens"]) == (first["run"], served(real_claude))


def test_a_script_is_run_again_and_only_its_unfinished_runs_go_on(home, real_claude):
    real_claude.api.script(a=steps(1), b=[Step([bash()]), *[Step(status=400)] * 9], c=steps(1))
    line = "hydrad run --name {0} -- " + shlex.join(claude("RUN:{0}"))
    script = put(real_claude.project / "night.sh", "\n".join([*map(line.format, "abc"), "exit 0"]))
    flags, command = ("--resume", "--max-cost", 5), ["sh", script]

    assert run(real_claude, *flags, command=command, name="night")[0].returncode == 0
    real_claude.api.script(b=steps(1))
    done, night = run(real_claude, *flags, command=command, name="night")
    assert (done.returncode, done.stdout, night["skipped"]) == (0, "finished\n", 2)
    assert (real_claude.tools_run(), night["counters"]["tokens"]) == (4, served(real_claude))
    assert "nothing to resume" in run(real_claude, *flags, command=command, name="night")[0].stderr
    ended = [(event["name"], event["outcome"]) for event in home.events("run_ended")]
    assert ended[1::3] == [("b", "failed"), ("b", "done")]


def test_a_script_does_not_take_an_earlier_nights_work_for_its_own(home):
    task = "hydrad run --name task -- sh -c 'echo x >> marks'"
    night = "hydrad", "run", "--name", "night"
    assert home.run(*night, "sh", "-c", task).returncode == 0
    assert home.run(*night, "sh", "-c", "exit 1").returncode == 1
    assert home.run(*night, "--resume", "sh", "-c", task).returncode == 0
    assert (home.path / "marks").read_text() == "x\nx\n"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--resume"], "--resume needs --name"),
        (["--resume", "--name", "a"], "--resume needs a headless command"),
        (["--max-wait", "1h"], "--max-wait needs a headless command"),
        (["--max-wait", "soon"], "--max-wait"),
    ],
)
def test_what_cannot_work_is_refused(real_claude, flags, cause):
    done = real_claude.run("hydrad", "run", *flags, "--", "claude")
    assert (done.returncode, cause in done.stderr) == (125, True), done.stderr


def test_a_resumed_script_skips_what_is_done_also_below_a_run_with_no_name(home):
    task = "hydrad run --name task -- sh -c 'echo x >> marks'"
    script = f"hydrad run --timeout 1h -- sh -c {shlex.quote(task)}; test -e go"
    night = "hydrad", "run", "--name", "night", "--resume", "sh", "-c", script
    assert home.run(*night).returncode == 1
    (home.path / "go").touch()
    assert home.run(*night).returncode == 0
    assert (home.path / "marks").read_text() == "x\n"


def test_a_task_whose_turn_is_stopped_is_not_done_and_can_be_resumed(real_claude):
    stop = bash('hydrad stop --session "$(cat session)"')
    real_claude.api.script(main=[Step([stop]), *steps(1)])
    session = put(real_claude.project / "session", str(uuid.uuid4())).read_text()
    flags = "--max-calls", 10, "--resume"
    command = claude("RUN:main", "--session-id", session)
    done, report = run(real_claude, *flags, command=command)
    assert (done.returncode, report["outcome"], real_claude.tools_run()) == (121, "stopped", 0)
    done, report = run(real_claude, *flags, command=command)
    assert (done.returncode, report["outcome"], real_claude.tools_run()) == (0, "done", 1)


def test_nothing_is_resumed_while_the_store_lacks_the_latest_runs(daemon):
    task = "hydrad", "run", "--name", "task", "--resume", "sh", "-c", "echo x >> marks; test -e go"
    assert daemon.run(*task).returncode == 1
    (daemon.path / "go").touch()
    before = resource.prlimit(daemon.daemon.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(daemon.daemon.pid, resource.RLIMIT_FSIZE, (1, before[1]))
    assert daemon.run(*task).returncode == 0
    refused = daemon.run(*task)
    assert (refused.returncode, "cannot be written" in refused.stderr) == (125, True), (
        refused.stderr
    )
    resource.prlimit(daemon.daemon.pid, resource.RLIMIT_FSIZE, before)
    eventually(lambda: "nothing to resume" in daemon.run(*task).stderr)
    assert (daemon.path / "marks").read_text() == "x\nx\n"
