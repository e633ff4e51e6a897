"""What a run is charged by a real daemon, through resumes, restarts and names."""

import json
import signal
import subprocess
import time

import pytest

from hydrad.client import RequestError
from hydrad.system.times import to_text
from tests.rig.home import eventually, put
from tests.rig.hooks import CODEX, answer, denied
from tests.rig.transcripts import (
    SONNET,
    append,
    call,
    codex,
    codex_count,
    codex_start,
    lines,
    prompt,
    tool_result,
    tool_use,
)

MILLION = {"input_tokens": 0, "output_tokens": 1_000_000}


def set_price(home, output):
    put(home.settings, {"models": [{"id": SONNET, "price": {"input": 0, "output": output}}]})


def counters(home, run):
    return home.client.run_charge(run)["counters"]


def test_a_session_that_is_resumed_by_hand_has_left_its_run(daemon):
    run, path = daemon.client.run_start(max_cost=50)["run"], daemon.projects / "p/s.jsonl"
    answer(daemon, run, "SessionStart")
    append(path, call(1000))
    answer(daemon, run, "SessionEnd")
    [ended] = eventually(lambda: daemon.events("ended"))
    for number in range(4):
        append(path, call(90_000, content=tool_use(f"t{number}")), tool_result("x"))
    assert eventually(lambda: daemon.session("s"))["spend"]["tokens"] == 1020 + 4 * 90_020
    record = daemon.client.run_charge(run)
    assert (ended["run"], record["counters"]["tokens"], record["stopped"]) == (run, 1020, None)


def test_a_session_that_moves_to_another_run_takes_its_activity_along(daemon):
    first, second = (daemon.client.run_start(max_cost=50)["run"] for _ in range(2))
    answer(daemon, first, "SessionStart")
    append(daemon.projects / "p/s.jsonl", prompt(), call(10, content=tool_use("t")))
    daemon.session("s")
    answer(daemon, first, "PermissionRequest", tool_name="Bash")
    answer(daemon, first, "Notification", notification_type="permission_prompt")
    eventually(lambda: daemon.client.run_charge(first)["activity"] == "waiting")
    answer(daemon, second, "SessionStart")
    other = append(daemon.projects / "p/o.jsonl", call(10, content=tool_use("u")))
    answer(daemon, first, "PreToolUse", session_id="o", transcript_path=str(other))
    assert daemon.client.run_charge(first)["activity"] == "working"


def test_a_transcript_that_is_emptied_and_written_again_is_charged_once(daemon):
    run, path = daemon.client.run_start(max_steps=9)["run"], daemon.path / "rollout-c.jsonl"
    told = {"session_id": "c", "transcript_path": str(path)}
    append(path, *codex_start("c"))
    answer(daemon, run, "SessionStart", *CODEX, **told)
    for number in 1, 2:
        request = codex("response_item", type="function_call", call_id=f"t{number}", name="shell")
        result = codex(
            "response_item", type="function_call_output", call_id=f"t{number}", output="ok"
        )
        append(path, request, result, codex_count(number * 1000, number * 9000))
    before, content = counters(daemon, run), path.read_bytes()
    for written in b"", content:
        path.write_bytes(written)
        daemon.session("c")
    after = counters(daemon, run)
    assert [(x["tokens"], x["steps"], x["value_bytes"]) for x in (before, after)] == [
        (3000, 2, 4)
    ] * 2


def test_a_long_session_is_charged_all_that_follows_its_resume_however_late_it_is_read(daemon):
    past = b"".join(lines(call(1000, at=1e9 + n)) for n in range(5000))
    run = daemon.client.run_start(max_cost=50)["run"]
    answer(daemon, run, "SessionStart", source="resume")
    append(daemon.projects / "p/s.jsonl", past, *(call(100_000) for _ in range(7)))
    assert daemon.client.run_end(run)["counters"]["tokens"] == 700_140


def test_a_resumed_session_is_not_charged_the_side_calls_of_its_past(daemon):
    def process(began, usd):
        said = {"role": "user", "content": "go"}
        response = call(100_000, usage={"input_tokens": 0, "output_tokens": 0}, at=began + 0.002)
        total = {"type": "cost-state", "totalCostUSD": usd, "startTime": 1e12, "modelUsage": {}}
        return {"type": "user", "timestamp": to_text(began), "message": said}, response, total

    run = daemon.client.run_start(max_cost=50)["run"]
    answer(daemon, run, "SessionStart", source="resume")
    append(daemon.projects / "p/s.jsonl", *process(1e9 + 1, 1.03), *process(time.time(), 1.31))
    assert counters(daemon, run)["cost"] == pytest.approx(0.28, abs=1e-5)
    assert daemon.session("s")["spend"]["side_usd"] == pytest.approx(1.25, abs=1e-5)


@pytest.mark.parametrize("name", ["nightly", "run-weekly", "run-vacuum", 'nuit "été" \\'])
def test_a_name_works_wherever_an_id_does(daemon, name):
    run = daemon.client.run_start(name=name, max_capability_calls=3)["run"]
    child = daemon.client.request("run.start", parent=name)
    daemon.client.run_charge(child["run"], capability_calls=1)
    inner = daemon.run("hydrad", "run", "--report", "-", "true", env={"HYDRAD_RUN": name})
    assert (child["parent"], json.loads(inner.stdout)["parent"]) == (run, run)
    answers = [answer(daemon, name, "PreToolUse", tool_use_id=id) for id in "abc"]
    assert list(map(denied, answers)) == [False, False, True]


def test_a_name_that_would_pass_for_an_id_is_refused(daemon):
    with pytest.raises(RequestError, match="another name"):
        daemon.client.run_start(name="run-w0123456789ab", max_steps=1)


def test_a_price_that_is_edited_while_the_daemon_is_down_is_applied(home):
    set_price(home, 1)
    home.serve()
    append(home.projects / "p/s.jsonl", call(10, usage=MILLION))
    home.client.record("loop", SONNET, 10, spend={"output": 1_000_000})
    assert [home.session(name)["spend"]["usd"] for name in ("s", "loop")] == [1, 1]
    home.stop()
    set_price(home, 10)
    home.serve()
    assert [home.session(name)["spend"]["usd"] for name in ("s", "loop")] == [10, 10]


def test_a_step_near_the_cap_waits_for_its_response(daemon):
    set_price(daemon, 1)
    run, path = daemon.client.run_start(max_cost=0.5)["run"], daemon.projects / "p/s.jsonl"
    answer(daemon, run, "PreToolUse", tool_use_id="t")
    payload = {"session_id": "s", "transcript_path": str(path), "hook_event_name": "PostToolBatch"}
    payload = json.dumps(payload | {"tool_calls": [{"tool_use_id": "t"}]}).encode()
    hook = daemon.connect()
    hook.send({"op": "hook", "size": len(payload), "run": run})
    hook.send(payload)
    for _ in range(3):  # each of these is answered after the hook, unless that is being held
        daemon.client.status()
    append(path, call(10, usage=MILLION, content=tool_use("t")))
    assert json.loads(hook.lines.readline()[1:])["continue"] is False


def test_after_a_power_cut_a_run_is_interrupted_with_its_true_cost_and_time(home):
    set_price(home, 1)
    (temporary := home.path / "tmp").mkdir()
    told = {"session_id": "s", "transcript_path": f"{home.projects}/p/s.jsonl"}
    told = json.dumps(told | {"hook_event_name": "SessionStart"})
    inner = f"echo '{told}' | hydrad-hook --via run; touch up; sleep 600"
    argv = "hydrad", "run", "--max-cost", 20, "hydrad", "run", "--max-cost", 5, "sh", "-c", inner
    home.spawn(*argv, env={"TMPDIR": str(temporary)}, stderr=subprocess.DEVNULL)
    eventually((home.path / "up").exists, timeout=60)
    path = append(home.projects / "p/s.jsonl", call(10, usage=MILLION))
    eventually(lambda: home.client.status()["runs"][0]["counters"]["cost"] == 1)
    for number in signal.SIGSTOP, signal.SIGKILL:
        for process in home.processes():
            process.send_signal(number)
    append(path, call(10, usage=MILLION))  # it had reached the disk, but not the daemon
    cut_at = time.time()
    append(path, call(10, usage=MILLION, at=cut_at + 60))  # resumed by hand, after the boot
    eventually(lambda: not home.processes())
    assert list(temporary.iterdir())

    def listed():
        runs = map(json.loads, home.run("hydrad", "runs", "--json").stdout.splitlines())
        return [(run.get("outcome"), run["counters"]["cost"]) for run in runs]

    assert listed() == [("interrupted", 1)] * 2
    home.serve()
    eventually(lambda: len(home.events("run_ended")) == 2 and not list(temporary.iterdir()))
    assert listed() == [("interrupted", 2)] * 2
    for event in home.events("run_ended"):
        assert to_text(cut_at - event["counters"]["elapsed"] + 0.01) >= event["started_at"]


def test_a_supervisor_gets_its_last_word_through_with_thousands_of_subagents(daemon):
    told = {"session_id": "s", "transcript_path": f"{daemon.projects}/p/s.jsonl"}
    script = (
        f"echo '{json.dumps(told | {'hook_event_name': 'SessionStart'})}' | hydrad-hook; read x"
    )
    argv = "hydrad", "run", "--max-tokens", "1000M", "--report", "-", "sh", "-c", script
    run = daemon.spawn(*argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    eventually(lambda: [x for x in daemon.client.status()["runs"] if x["hooked"]], timeout=60)
    for number in range(3000):
        append(
            daemon.projects / f"p/s/subagents/agent-{number}.jsonl", call(1000, isSidechain=True)
        )
    report, said = run.communicate(b"\n", timeout=100)
    assert (run.returncode, json.loads(report)["counters"]["tokens"]) == (0, 3000 * 1020), said
