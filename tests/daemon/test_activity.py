"""Activity in a running daemon: stalls, deaths, restarts, and the commands that follow it."""

import json
import time

import pytest

from tests.rig.activity import StandIn, answer, api_error, becomes, request, step
from tests.rig.commands import Running
from tests.rig.home import eventually, put, unbroken_chains
from tests.rig.hooks import CODEX
from tests.rig.transcripts import (
    SONNET,
    append,
    call,
    codex_count,
    codex_start,
    prompt,
    row,
    tool_use,
)

LONG_AGO = 1200  # seconds: past `stall_after`, and short of `idle_timeout`


def write(home, *rows, name="s"):
    return append(home.projects / f"p/{name}.jsonl", *rows)


def chain(home, name="s"):
    return [event["to"] for event in home.events("activity") if event["session"] == name]


def ends(home):
    return {event["session"]: event["reason"] for event in home.events("ended")}


def test_a_silent_tool_stalls_and_its_result_ends_that(home):
    put(home.settings, "stall_after: 1s")
    home.serve()
    asked, returned = step("make")
    write(home, asked)
    becomes(home, "s", "stalled")
    write(home, returned, answer())
    becomes(home, "s", "ready")
    assert chain(home)[-3:] == ["stalled", "working", "ready"]


def test_a_parent_whose_subagent_works_is_not_stalled(home):
    then = time.time() - LONG_AGO
    for name in "s", "alone":
        write(home, request(at=then), name=name)
    write(home, request(), name="s/subagents/agent-a")
    home.serve()
    becomes(home, "alone", "stalled")
    assert (home.session("s")["activity"], chain(home)) == ("working", ["working"])
    write(home, request(), name="alone/subagents/agent-a")
    becomes(home, "alone", "working")


def test_what_may_have_ended_unseen_becomes_ready_and_not_stalled(home):
    then = time.time() - LONG_AGO
    write(home, call(20_000, at=then), name="old-client")
    write(home, answer(at=then), name="server")
    StandIn(home, "server", "shell", at=then)
    write(home, answer(at=then))
    write(home, request(at=then), name="s/subagents/agent-a")
    StandIn(home, "s", "idle", at=then)
    home.serve()
    for name in "old-client", "server", "s/a":
        becomes(home, name, "ready")


def test_an_old_clients_remark_does_not_hide_the_stall_that_follows(home):
    then = time.time() - LONG_AGO
    write(home, call(20_000, at=then), request(at=then), name="tool")
    write(home, call(20_000, at=then), *step("make", at=then), name="model")
    write(home, call(20_000, at=then), *step("make", at=then), call(20_000, at=then), name="done")
    write(home, call(190_000), name="full")
    home.serve()
    for name, activity in ("tool", "stalled"), ("model", "stalled"), ("done", "ready"):
        becomes(home, name, activity)
    rows = home.run("hydrad", "status").stdout.splitlines()[1:]
    assert [row.split()[0] for row in rows] == ["model", "tool", "full", "done"]


def test_history_is_one_link_and_the_chain_outlasts_kill_9_and_a_lost_store(daemon):
    write(daemon, request())
    becomes(daemon, "s", "working")
    daemon.kill()
    write(daemon, api_error(), prompt(), answer())
    daemon.serve()
    becomes(daemon, "s", "ready")
    daemon.stop()
    for path in daemon.state.glob("*.db*"):
        path.unlink()
    daemon.serve()
    write(daemon, prompt())
    becomes(daemon, "s", "working")
    assert chain(daemon) == ["working", "ready", "working"]
    unbroken_chains(daemon.events())


def test_a_session_that_needs_someone_is_listed_before_it_has_a_level(daemon):
    write(daemon, prompt(), api_error())
    record = becomes(daemon, "s", "failed")
    assert (record["pct"], record["source"], record["used"]) == (0, "estimate", 0)
    assert (record["window"], record["forecast"]["calls_left"]) == (200_000, None)
    assert "is only assumed" not in daemon.run("hydrad", "doctor").stdout
    assert "failed" in daemon.run("hydrad", "status").stdout
    daemon.kill()
    daemon.serve()
    write(daemon, prompt(), answer())
    assert becomes(daemon, "s", "ready")["pct"] == 10
    assert unbroken_chains(daemon.events()) == {"s": "normal"}


def test_levels_alone_have_no_activity(daemon):
    assert daemon.client.record("s", SONNET, 1000)["activity"] is None


def test_a_death_ends_the_family_for_good_until_it_is_resumed(daemon):
    client = StandIn(daemon)
    write(daemon, request())
    write(daemon, request(), name="s/subagents/agent-a")
    becomes(daemon, "s/a", "working")
    client.kill()
    eventually(lambda: ends(daemon) == {"s": "died", "s/a": "died"})
    daemon.kill()
    daemon.serve()
    assert daemon.client.status("s")["sessions"] == []
    StandIn(daemon, status="idle")
    becomes(daemon, "s", "ready")
    assert unbroken_chains(daemon.events()) == {"s": "normal"}


@pytest.mark.parametrize("how", ["killed", "its pid is reused"])
def test_a_later_daemon_never_lists_a_dead_session(home, how):
    write(home, request())
    write(home, request(), name="s/subagents/agent-a")
    StandIn(home).kill() if how == "killed" else StandIn(home, procStart="1")
    home.serve()
    assert (home.client.status("s")["sessions"], home.events()) == ([], [])


@pytest.mark.parametrize(("end", "reason"), [(StandIn.kill, "died"), (StandIn.exit, "exit")])
def test_an_end_while_the_daemon_was_down_has_its_reason(daemon, end, reason):
    client = StandIn(daemon)
    write(daemon, request())
    becomes(daemon, "s", "working")
    daemon.stop()
    end(client)
    daemon.serve()
    assert eventually(lambda: ends(daemon)) == {"s": reason}


@pytest.mark.parametrize("domain", ["linux:another-machine:pid:[4026531836]", None])
def test_a_pid_from_elsewhere_is_never_declared_dead(home, domain):
    write(home, request())
    StandIn(home, status="waiting", pidDomain=domain).kill()
    home.serve()
    becomes(home, "s", "waiting")
    assert ends(home) == {}


def test_a_wrapper_that_called_a_hook_is_not_taken_for_the_agent(daemon):
    payload = {"session_id": "s", "hook_event_name": "UserPromptSubmit"}
    payload["transcript_path"] = str(write(daemon, request()))
    daemon.run("timeout", "20", "hydrad-hook", input=json.dumps(payload))
    client = StandIn(daemon, "other")
    write(daemon, request(), name="other")
    becomes(daemon, "other", "working")
    client.kill()
    assert eventually(lambda: ends(daemon)) == {"other": "died"}


def test_clear_ends_the_session_that_the_process_has_left(daemon):
    client = StandIn(daemon, status="idle")
    write(daemon, answer())
    becomes(daemon, "s", "ready")
    client.says("idle", sessionId="next")
    assert eventually(lambda: ends(daemon)) == {"s": "exit"}


def test_alive_and_busy_never_ends_as_idle_however_old_its_transcript(home):
    put(home.settings, "idle_timeout: 1s")
    for name, status in ("s", "waiting"), ("busy", "busy"):
        write(home, request(at=time.time() - 7200), name=name)
        StandIn(home, name, status, at=time.time() - 7200)
    time.sleep(1.1)
    home.serve()
    write(home, answer(), name="done")
    StandIn(home, "done", "idle")
    assert eventually(lambda: ends(home)) == {"done": "idle"}
    becomes(home, "s", "waiting")
    becomes(home, "busy", "stalled")


def test_watch_and_wait_take_activities(daemon):
    show = 'echo "$HYDRAD_FROM $HYDRAD_TO $HYDRAD_ACTIVITY"'
    watcher = Running(daemon, "hydrad", "watch", "--activity", "waiting,stalled", "--exec", show)
    watcher.says("watching")
    client = StandIn(daemon)
    write(daemon, request())
    becomes(daemon, "s", "working")
    waiter = Running(daemon, "hydrad", "wait", "--activity", "ready", "--session", "s")
    client.says("waiting")
    assert watcher.lines(1) == ["working waiting waiting"]
    client.says("idle")
    assert (waiter.process.wait(30), waiter.lines(1)) == (0, ["s is ready at 10% (project)"])
    assert daemon.run("hydrad", "wait").returncode == 2
    assert "'stuck' is not one of" in daemon.run("hydrad", "watch", "--activity", "stuck").stderr


def test_the_status_line_says_when_it_loops(daemon):
    path = write(daemon, *(row for _ in range(4) for row in step("make")))
    becomes(daemon, "s", "looping")
    line = daemon.hook({"session_id": "s", "transcript_path": str(path)}, "statusline")
    assert line.endswith(" · looping\n")


def test_a_parent_waits_until_each_of_its_subagents_has_its_answer(daemon):
    write(daemon, request())
    answers = {}
    for name in "ab":
        asked, answers[name] = step("which?")
        asked["message"]["content"][0]["name"] = "AskUserQuestion"
        write(daemon, asked, name=f"s/subagents/agent-{name}")
        becomes(daemon, f"s/{name}", "waiting")
    for name in "ba":
        write(daemon, answers[name], name=f"s/subagents/agent-{name}")
        becomes(daemon, f"s/{name}", "working")
    becomes(daemon, "s", "working")
    changes = [(event["session"], event["to"]) for event in daemon.events("activity")]
    assert changes[-3:] == [("s/b", "working"), ("s/a", "working"), ("s", "working")]


def test_the_call_that_first_lists_a_session_is_progress(daemon):
    path = append(daemon.projects / "p/s.jsonl", row("queue-operation"))
    assert daemon.session("s") is None
    time.sleep(0.1)  # so that the call is news, and not history
    append(path, call(1000, content=tool_use("t")))
    assert daemon.session("s")["activity"] == "working"


def test_a_codex_session_works_again_once_its_approved_command_runs(daemon):
    """This process stands for the client, as it calls the hooks and starts the command."""
    path = append(daemon.path / "rollout-c.jsonl", *codex_start("c"), codex_count(38_325))
    told = {"session_id": "c", "transcript_path": str(path), "tool_input": {"command": "cat"}}
    for event in "PreToolUse", "PermissionRequest":
        daemon.hook({**told, "hook_event_name": event, "tool_use_id": "t"}, *CODEX)
    assert daemon.session("c")["activity"] == "waiting"
    time.sleep(0.05)  # a process's start is known only to a hundredth of a second
    daemon.spawn("sleep", "60", env={"CODEX_THREAD_ID": "c", "CODEX_TOOL_CALL_ID": "t"})
    assert daemon.session("c")["activity"] == "working"
