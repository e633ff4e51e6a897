"""hydrad under a real user manager. Only for the virtual machine of vm.sh, where it runs as root.

The checks share one installation and run in order, from `install` to `uninstall`.
"""

import json
import os
import signal
import socket
import subprocess
import time
from http.client import parse_headers
from pathlib import Path
from urllib.request import urlopen

import pytest

from tests.systemd.guest import (
    BARE,
    HOME,
    LOGGED_IN,
    RUNTIME,
    SETTINGS,
    SOCKET,
    STATE,
    USER,
    daemon_pid,
    eventually,
    logged,
    run,
    shown,
    spawn,
    status,
    systemctl,
    write,
)

COMPANIONS = "hydrad-feed@home-tester", "hydrad-metrics", "hydrad-forward"
NATS = "nats://127.0.0.1:4333"  # Debian starts a server of its own on the usual port

# Asks its hook before each of eight tools. It waits for the file `go` before the third.
AGENT = """for n in 1 2 3 4 5 6 7 8; do
  [ $n = 3 ] && until [ -e go ]; do sleep 0.2; done
  answer=$(echo '{"session_id":"agent","hook_event_name":"PreToolUse","tool_use_id":"t'$n'"}' |
    hydrad-hook)
  [ -n "$answer" ] || echo $n >> tools
done"""


def respond(tokens):
    """As an agent that works in the home folder would."""
    message = {"id": f"m{tokens}", "model": "claude-haiku-4-5", "usage": {"input_tokens": tokens}}
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    row = {"type": "assistant", "uuid": f"u{tokens}", "timestamp": now, "cwd": str(HOME)}
    script = 'mkdir -p .claude/projects/p && echo "$1" >> .claude/projects/p/s.jsonl'
    run("sh", "-c", script, "sh", json.dumps(row | {"message": message}))


def assert_companions_show(pct):
    def scrape():
        with urlopen("http://127.0.0.1:9477/metrics", timeout=30) as reply:
            return reply.read().decode()

    respond(pct * 2000)
    hydras_state = HOME / ".hydra/logs/state.json"
    eventually(lambda: json.loads(hydras_state.read_text())["claude_pct"] == pct)
    eventually(lambda: f"}} {pct / 100}\n" in scrape())
    eventually(lambda: pct in [session["pct"] for session in status("--nats", NATS)["sessions"]])


def start_agent():
    run("rm", "-f", "go", "tools")
    agent = spawn("hydrad", "run", "--max-calls", "5", "--", "sh", "-c", AGENT)
    eventually(lambda: (HOME / "tools").read_text().split() == ["1", "2"])
    return agent


def assert_agent_is_held_to_its_budget(agent):
    run("touch", "go")
    assert agent.wait(300) == 123
    assert (HOME / "tools").read_text().split() == ["1", "2", "3", "4", "5"]
    ended = logged("run_ended")[-1]
    assert (ended["exceeded"], ended["counters"]["capability_calls"]) == ("capability_calls", 5)


@pytest.fixture(scope="module", autouse=True)
def nats_server():
    eventually((RUNTIME / "bus").exists)
    with spawn("nats-server", "-js", "-sd", "nats", "-a", "127.0.0.1", "-p", "4333") as server:
        yield
        server.kill()


def test_install_starts_a_confined_daemon_that_reads_transcripts():
    run("mkdir", ".claude")
    run("hydrad", "install")
    assert systemctl("is-enabled", "hydrad.socket", "hydrad").split() == ["enabled"] * 2
    assert "Seccomp:\t2" in Path(f"/proc/{daemon_pid()}/status").read_text()
    assert SOCKET.stat().st_mode & 0o777 == 0o600
    assert run("hydrad", "install") == "Nothing to change."
    respond(130_000)
    assert eventually(lambda: logged("mode"))[0]["pct"] == 65


def test_a_client_activates_the_stopped_service():
    systemctl("stop", "hydrad.service")
    assert shown("hydrad", "ActiveState") == "inactive"
    assert [session["pct"] for session in status()["sessions"]] == [65]
    assert daemon_pid()


def test_the_service_comes_back_with_the_user_manager():
    before = daemon_pid()
    subprocess.run(["systemctl", "restart", f"user@{USER.pw_uid}"], check=True)
    assert daemon_pid() != before


def test_the_watchdog_replaces_a_frozen_daemon():
    os.kill(frozen := daemon_pid(), signal.SIGSTOP)
    eventually(lambda: int(shown("hydrad", "MainPID")) not in (0, frozen))
    assert "Watchdog timeout" in run("journalctl", "--user", "--unit=hydrad")
    assert [session["pct"] for session in status()["sessions"]] == [65]


def test_a_budget_holds_across_a_restart_and_a_crash():
    agent = start_agent()
    systemctl("restart", "hydrad")
    os.kill(daemon_pid(), signal.SIGKILL)
    assert_agent_is_held_to_its_budget(agent)
    assert not status()["health"]["on_demand"]


def test_the_service_takes_a_run_over_from_the_daemon_that_stood_in_for_it():
    agent = start_agent()
    systemctl("stop", "hydrad.socket", "hydrad.service")
    eventually((STATE / "hydrad.sock").exists)  # polling with `status` would starve its start
    assert status()["health"]["on_demand"]
    systemctl("start", "hydrad")
    assert not status()["health"]["on_demand"]
    assert_agent_is_held_to_its_budget(agent)
    systemctl("stop", "hydrad.service")
    assert status()  # so the socket file is systemd's again


def test_a_cron_job_finds_the_service():
    before, runs = daemon_pid(), len(logged("run_ended"))
    job = "env -u XDG_RUNTIME_DIR sh -c 'hydrad run --timeout 5m -- true && hydrad status --json'"
    table = f"PATH={BARE['PATH']}\n* * * * * {job} >cron.part 2>&1; mv cron.part cron.out\n"
    write(HOME / "crontab", table)
    run("crontab", "crontab")
    try:
        output = eventually((HOME / "cron.out").read_text)
    finally:
        run("crontab", "-r")
    assert output.endswith("}\n"), output
    answer = json.loads(output.splitlines()[-1])  # `run` has had its say before it
    assert "s" in [session["session"] for session in answer["sessions"]]
    assert not answer["health"]["on_demand"]
    assert len(logged("run_ended")) > runs
    assert daemon_pid() == before


def test_status_names_bad_settings_until_they_are_mended():
    write(SETTINGS, "idle_timeout: soon\n")
    systemctl("restart", "hydrad")
    assert "idle_timeout" in run("hydrad", "status")
    SETTINGS.unlink()
    eventually(lambda: status()["health"]["ok"])


def test_status_says_why_the_service_cannot_start():
    systemctl("stop", "hydrad.service")
    STATE.chmod(0)
    try:
        assert f"cannot start: cannot use {STATE}" in run("hydrad", "status", status=1)
    finally:
        STATE.chmod(0o700)
    assert daemon_pid()


def test_feed_metrics_and_forward_work_in_their_sandboxes():
    write(SETTINGS.with_name("forward.env"), f"NATS_URL={NATS.replace('127.0.0.1', 'localhost')}\n")
    systemctl("enable", "--now", *COMPANIONS)
    assert_companions_show(70)
    assert [shown(unit, "NRestarts") for unit in COMPANIONS] == ["0"] * 3


def test_install_enables_notify_which_sends_from_its_sandbox():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(300)
        url = f"json://localhost:{listener.getsockname()[1]}"
        write(SETTINGS, f"notify: [{{to: '{url}', when: [run]}}]\n")
        run("hydrad", "install")
        assert systemctl("is-enabled", "hydrad-notify") == "enabled"
        eventually((STATE / "notify/state.json").exists)
        run("hydrad", "run", "--name", "nightly", "--", "true")
        with listener.accept()[0] as connection, connection.makefile("rb") as request:
            request.readline()
            body = request.read(int(parse_headers(request)["Content-Length"]))
            connection.sendall(b"HTTP/1.0 200 OK\r\n\r\n")
    assert b"run nightly ended: done" in body
    assert shown("hydrad-notify", "NRestarts") == "0"
    SETTINGS.unlink()
    run("hydrad", "install")
    assert shown("hydrad-notify", "ActiveState") == "inactive"


def test_an_install_with_another_socket_moves_them_all():
    before = {shown(unit, "MainPID") for unit in COMPANIONS}
    run("hydrad", "install", env=LOGGED_IN | {"HYDRAD_SOCKET": str(HOME / "other.sock")})
    assert not before & {shown(unit, "MainPID") for unit in COMPANIONS}
    assert ((HOME / "other.sock").exists(), SOCKET.exists()) == (True, False)
    assert_companions_show(75)


def test_uninstall_with_no_session_variables_leaves_nothing():
    pids = [shown(unit, "MainPID") for unit in ("hydrad", *COMPANIONS)]
    run("hydrad", "uninstall", env=BARE)
    assert not [pid for pid in pids if Path("/proc", pid).exists()]
    assert systemctl("list-units", "--all", "--no-legend", "hydrad*") == ""
    assert not list((HOME / ".config/systemd").rglob("hydrad*"))
    assert not [path for top in (HOME, RUNTIME) for path in top.rglob("*.sock")]
    assert not (HOME / ".claude/settings.json").exists()
