"""Quota is kept for each account, and never falls within a window."""

import json
import time

import pytest

from tests.rig.home import FIXTURES, put
from tests.rig.transcripts import append, call

ROLLOUT = FIXTURES / "cases/rollout-two-accounts.jsonl"
SESSION = "00000047-0000-7000-8000-000000000000"


def used(home):
    return {(x["account"], x["window"]): x["used_pct"] for x in home.client.status()["quota"]}


@pytest.mark.parametrize("second_id", [SESSION, "other"])
def test_two_accounts_do_not_hide_each_other(home, second_id):
    work, own = home.path / "work", home.path / ".codex"
    put(home.settings, {"roots": {"codex": [f"{work}/sessions", f"{own}/sessions"]}})
    for folder, id, pct in (work, SESSION, 95), (own, second_id, 5):
        rows = ROLLOUT.read_text().replace(":88,", f":{pct},").replace(SESSION, id)
        put(folder / "sessions/rollout-a.jsonl", rows)
    home.serve()
    home.client.status(second_id)
    expected = {(str(work), "five_hour"): 95, (str(own), "five_hour"): 5}
    assert used(home) == expected
    assert "codex (work) five_hour 95%" in home.run("hydrad", "status").stdout
    home.kill()
    home.serve()
    assert used(home) == expected


def test_an_idle_sessions_old_figure_does_not_lower_it_but_a_new_window_does(daemon):
    soon, account = time.time() + 3600, (f"{daemon.path}/.claude", "five_hour")
    append(daemon.projects / "p/busy.jsonl", call(1000))

    def status_line(session, pct, resets_at):
        limits = {"five_hour": {"used_percentage": pct, "resets_at": resets_at}}
        path = f"{daemon.projects}/p/{session}.jsonl"
        told = {"session_id": session, "transcript_path": path, "rate_limits": limits}
        daemon.run("hydrad-hook", "statusline", input=json.dumps(told))
        return used(daemon)[account]

    assert status_line("busy", 97, soon) == 97
    assert status_line("cleared", 42, soon + 1) == 97
    assert status_line("from-the-last-window", 99, soon - 18_000) == 97
    assert status_line("next", 3, soon + 18_000) == 3


def test_an_agent_of_the_users_own_has_no_quota_to_limit(home):
    put(home.settings, "budgets: [{name: reserve, per: session, max_quota: 90%}]")
    home.serve()
    run = home.client.run_start(max_quota="80%")["run"]
    home.client.record("own", "m", 10, run=run)
    home.stop()
    home.serve()
    status = home.client.status()
    assert (status["budgets"][0]["state"], status["health"]["problems"]) == ("ok", [])
    assert home.client.run_end(run, status=0)["exceeded"] is None
