"""`pid` and `pane` in a record, and `hydrad jump`, with tmux servers of the test's own."""

import json
import shlex

import pytest

from hydrad.errors import HydradError
from hydrad.ops.jump import neediest
from tests.rig.clients import program
from tests.rig.fakes import fake_client
from tests.rig.home import eventually, put
from tests.rig.panes import Server
from tests.rig.terminal import Terminal
from tests.rig.transcripts import append, call


def record(name, activity, since, pane="%1"):
    fields = {"activity": activity, "activity_since": since, "pane": pane}
    return {"session": name, "parent": None, **fields}


@pytest.mark.parametrize(
    "others",
    [
        [record("it", "waiting", "2"), record("b", "failed", "1"), record("c", "waiting", "3")],
        [record("it", "failed", "2"), record("b", "waiting", "1", None), record("c", "ready", "3")],
        [record("it", "waiting", "2", None), record("b", "ready", "1")],
        [record("b", "ready", "1"), record("it", "ready", "2"), record("c", "working", "3")],
    ],
)
def test_who_needs_you_most(others):
    assert neediest(others)["session"] == "it"


def test_a_working_session_needs_nobody():
    with pytest.raises(HydradError, match="no session needs you"):
        neediest([record("a", "working", "1")])


def test_jump_finds_the_server_that_has_the_pane(daemon):
    with Server(daemon, "one") as one, Server(daemon, "two; #{a}, b") as two:
        assert one.agent("calm", "busy")["pane"] == two.agent("asking", "waiting")["pane"] == "%1"
        daemon.kill()
        daemon.serve()
        done = daemon.run("hydrad", "jump", env={"TMUX": f"{one.socket},1,0"})
        assert (done.returncode, one.selected(), two.selected()) == (0, "%0", "%1"), done.stderr
        assert f"{shlex.quote(two.socket)} attach -t %1" in done.stderr
        daemon.run("hydrad", "jump", "calm", check=True)
        assert one.selected() == "%1"


def test_jump_attaches_from_outside_and_switches_from_inside(daemon):
    with Server(daemon) as server:
        server.agent("asking", "waiting")
        server.tmux("new-session", "-d", "-s", "other", "sh")

        def shown():
            return server.tmux("list-clients", "-F", "#{pane_id}").strip()

        with Terminal(daemon, "env", "-u", "TMUX", "hydrad", "jump"):
            eventually(lambda: shown() == "%1")
            server.tmux("switch-client", "-t", "other")
            assert shown() == "%2"
            server.tmux("send-keys", "-t", "other", "hydrad jump", "Enter")
            eventually(lambda: shown() == "%1")
            server.tmux("switch-client", "-t", "other")
            server.tmux("run-shell", "hydrad jump")  # as from a key
            assert shown() == "%1"


def test_the_key_in_top_jumps(daemon):
    with Server(daemon) as server, Terminal(daemon, "hydrad", "top") as top:
        server.agent("asking", "waiting")
        top.shows("waiting", "J jump")
        top.press_until("J", lambda: server.selected() == "%1")


@pytest.mark.parametrize(
    "wrapper",
    [
        "exec setsid -w sh -c {}",  # as a service or an agent's tool is started
        ": | sh -c {} 2>&1 | cat",  # driven through pipes
        "exec script -qc {} /dev/null",  # in another terminal, such as an editor's
    ],
)
def test_an_inherited_pane_is_not_taken(daemon, wrapper):
    with Server(daemon) as server:
        found = server.agent("s", "waiting", wrapper)
        assert found["pid"]
        assert found["pane"] is None
        done = daemon.run("hydrad", "jump")
        assert (done.returncode, server.selected()) == (1, "%0")
        assert "is not known to run in a tmux pane" in done.stderr


@pytest.mark.parametrize(
    ("words", "has_pid", "pane"),
    [
        ("exec", True, "%1"),
        ("app-server", True, None),
        ("app-server --managed-daemon", False, None),
    ],
)
def test_a_server_s_pane_is_no_session_s(daemon, words, has_pid, pane):
    payload = json.dumps({"session_id": "s", "hook_event_name": "PermissionRequest"})
    hook = f"echo {shlex.quote(payload)} | hydrad-hook --agent codex"
    put(daemon.path / words.split()[0], f"while :; do {hook}; sleep 1; done")
    codex = fake_client(daemon.path / "codex")
    with Server(daemon) as server:
        server.tmux("new-window", "-d", codex, *words.split())
        found = eventually(lambda: daemon.session("s"))
        assert (found["pid"] is not None, found["pane"]) == (has_pid, pane)


def test_a_new_server_on_the_same_socket_is_not_taken_for_the_old(daemon):
    with Server(daemon) as old:
        old.agent("s", "waiting")
        (daemon.path / "server").rename(daemon.path / "moved")
        with Server(daemon) as new:
            new.tmux("new-window", "-d", "cat")
            done = daemon.run("hydrad", "jump")
            assert (done.returncode, new.selected()) == (1, "%0")
        daemon.run(program("tmux"), "-S", daemon.path / "moved", "kill-server")


def test_an_ended_session_has_no_pane_but_a_last_record(daemon):
    with Server(daemon) as server:
        live = server.agent("s", "waiting")
        append(daemon.projects / "p/s/subagents/agent-a.jsonl", call(10_000))
        eventually(lambda: len(daemon.client.status()["sessions"]) == 2)
        places = {(x["pid"], x["pane"]) for x in daemon.client.status()["sessions"]}
        assert places == {(live["pid"], "%1")}
        assert "last" not in daemon.client.status("s")
        server.tmux("kill-pane", "-t", "%1")
        last = eventually(lambda: daemon.client.status("s").get("last"))
        assert (last["spend"], last["pid"], last["pane"]) == (live["spend"], None, None)
        assert "has ended" in daemon.run("hydrad", "jump", "s").stderr


def test_a_forgotten_session_has_a_last_record(home):
    put(home.settings, "idle_timeout: 1s")
    home.serve()
    home.client.record("s", "m", 50_000)
    assert eventually(lambda: home.client.status("s").get("last"))["used"] == 50_000
