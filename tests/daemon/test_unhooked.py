"""A response from a run's process that has sent no hook stops the run. No other response does."""

import shutil

import pytest

from hydrad.system.processes import process_of
from tests.rig.fakes import fake_client
from tests.rig.home import eventually, put
from tests.rig.transcripts import append, call, prompt, tool_use


@pytest.fixture
def start(daemon):
    """Start a client that sends no hook, in the run's folder. The test writes its transcript."""
    program = fake_client(daemon.path / "bin/claude")
    put(daemon.path / "work", "sleep 100")
    return lambda program=program, **env: daemon.spawn(program, "work", env=env)


def respond(home, name="s", root=None, **fields):
    fields = {"cwd": str(home.path), "content": tool_use("t")} | fields
    append((root or home.projects) / f"p/{name}.jsonl", call(1000, **fields))


def ending(home, run):
    ended = home.client.run_end(run)
    return ended["stopped"], ended["counters"]["tokens"]


@pytest.mark.parametrize("profile", [".claude", "unwatched"])
def test_it_is_charged_and_stops_the_run_wherever_its_files_are(daemon, start, profile):
    run = daemon.client.run_start(max_tokens=10)["run"]
    start(HYDRAD_RUN=run, CLAUDE_CONFIG_DIR=profile)
    respond(daemon, root=daemon.path / profile / "projects")
    eventually(lambda: daemon.events("run_stopped"))
    assert ending(daemon, run) == ("ungoverned", 1020)


def test_a_last_answer_is_found_as_the_run_ends(daemon, start):
    run = daemon.client.run_start(max_tokens=10**6)["run"]
    start(HYDRAD_RUN=run, CLAUDE_CONFIG_DIR="unwatched")
    respond(daemon, root=daemon.path / "unwatched/projects", content=None)
    assert ending(daemon, run) == ("ungoverned", 1020)


def test_a_script_that_has_taken_a_clients_name_is_a_client(daemon, start):
    node = shutil.copy("/bin/sh", daemon.path / "node")
    run = daemon.client.run_start(max_tokens=10**6)["run"]
    daemon.spawn("claude", "work", executable=node, env={"HYDRAD_RUN": run})
    respond(daemon)
    assert ending(daemon, run) == ("ungoverned", 1020)


def test_a_prompt_is_no_evidence(daemon, start):
    run = daemon.client.run_start(max_tokens=10**6)["run"]
    start(HYDRAD_RUN=run)
    append(daemon.projects / "p/s.jsonl", prompt(cwd=str(daemon.path)))
    assert ending(daemon, run) == (None, 0)


def test_a_client_that_is_still_starting_is_not_blamed_for_the_users_own(daemon, start):
    run = daemon.client.run_start(max_tokens=10**6)["run"]
    start(HYDRAD_RUN=run)
    respond(daemon, "in-another-folder", cwd="/elsewhere")
    start()
    respond(daemon, "in-the-same-folder")
    assert ending(daemon, run) == (None, 0)


@pytest.mark.parametrize("content", [None, tool_use("t")])
def test_a_session_that_the_users_own_client_has_left_is_not_blamed(daemon, start, content):
    run = daemon.client.run_start(max_tokens=10**6)["run"]
    start(HYDRAD_RUN=run)
    own = process_of(start().pid)
    process_file = daemon.path / f".claude/sessions/{own.pid}.json"
    facts = {"pid": own.pid, "procStart": str(own.started)}
    put(process_file, facts | {"sessionId": "s"})
    respond(daemon, content=content)
    eventually(lambda: daemon.session("s"))
    daemon.client.run_end(daemon.client.run_start(max_tokens=1)["run"])  # which takes a look
    put(process_file, facts | {"sessionId": "after-clear"})
    daemon.session("s")
    assert ending(daemon, run) == (None, 0)


def test_a_namesake_is_not_blamed(daemon, start):
    run = daemon.client.run_start(max_tokens=10**6)["run"]
    (namesake := daemon.path / "claude").symlink_to("/bin/sh")
    start(namesake, HYDRAD_RUN=run)
    respond(daemon)
    assert ending(daemon, run) == (None, 0)


def test_one_in_a_supervisors_tree_needs_no_variable(daemon, start):
    script = "env -i HOME=$HOME bin/claude work"
    put(daemon.path / "work", "touch started; sleep 100")
    front = daemon.spawn("hydrad", "run", "--max-tokens", "1M", "sh", "-c", script)
    eventually((daemon.path / "started").exists)
    respond(daemon)
    assert front.wait(30) == 125
    assert daemon.events("run_ended")[0]["counters"]["tokens"] == 1020
