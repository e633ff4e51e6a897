"""With each real client, the history equals the mock's ledger, whatever happens to the files."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from hydrad.agents import AGENTS
from tests.rig.api import Step
from tests.rig.clients import Sandbox
from tests.rig.filling import SPEND, history, query
from tests.rig.quick import quick_only

GOVERNED = [name for name, agent in AGENTS.items() if agent.launcher]
CLIENTS = quick_only(GOVERNED, "claude-code", "copilot", "pi")


@pytest.fixture
def real_client(request, home):
    with closing(Sandbox(home, request.param)) as sandbox:
        yield sandbox


def work(client, command, used):
    client.api.script(main=[Step([client.profile.shell()], used), Step(used=used + 100)])
    before = len(client.api.ledger)
    done = client.run(*command, timeout=240)
    assert done.returncode == 0, done.stderr
    assert len(client.api.ledger) >= before + 2


def fill_and_check(client):
    done = client.run(*SPEND)
    assert (done.returncode, done.stderr) == (0, "")
    rows = list(map(json.loads, done.stdout.splitlines()))
    served = client.api.served(*client.profile.on_disk)
    assert {kind: sum(row[kind] for row in rows) for kind in served} == served


@pytest.mark.timeout(600)
@pytest.mark.parametrize("real_client", CLIENTS, indirect=True)
def test_work_a_fork_deleted_files_and_restarts_leave_the_history_as_the_ledger(real_client):
    home, profile = real_client.home, real_client.profile
    work(real_client, profile.command(), 20_000)
    fill_and_check(real_client)

    home.serve(env=real_client.env)
    [(session,)] = query(home, "SELECT session FROM spenders")
    work(real_client, profile.fork_or_resume(session), 30_000)
    fill_and_check(real_client)
    roots = home.health()["roots"]
    home.kill()
    fill_and_check(real_client)

    whole = history(home)
    for root in roots:
        shutil.rmtree(root, ignore_errors=True)
    home.serve(env=real_client.env)
    fill_and_check(real_client)
    home.stop()
    fill_and_check(real_client)
    assert history(home) == whole


@pytest.mark.long
@pytest.mark.timeout(600)
@pytest.mark.parametrize("real_client", ["opencode"], indirect=True)
def test_opencodes_sessions_from_before_its_log_count_as_the_logged_ones_do(real_client):
    home, profile = real_client.home, real_client.profile
    work(real_client, profile.command(), 20_000)
    fill_and_check(real_client)
    [(session,)] = query(home, "SELECT session FROM spenders")
    work(real_client, profile.fork_or_resume(session), 30_000)
    fill_and_check(real_client)
    logged, path = history(home), home.path / ".local/share/opencode/opencode.db"
    for change in (
        "DELETE FROM event WHERE instr(data, "  # all of the first response
        "(SELECT min(message_id) FROM part WHERE instr(data, 'step-finish')))",
        "UPDATE session SET version = '1.2.0'; DROP TABLE event",
    ):
        with closing(sqlite3.connect(path)) as database:
            database.executescript(change)
        fill_and_check(real_client)
        shutil.rmtree(home.state)
        fill_and_check(real_client)
        assert history(home) == logged
