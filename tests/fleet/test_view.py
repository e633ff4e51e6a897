"""The fleet as its viewers see it."""

import json
import re
import signal
import subprocess
import sys
from itertools import islice

import pytest

from hydrad.client import AsyncClient, RequestError
from hydrad.fleet import layout
from hydrad.fleet.picture import Picture
from hydrad.protocol.events import Filter
from tests.daemon.test_recovery import log_an_unknown_event
from tests.rig import nats
from tests.rig.activity import step, usage_limit
from tests.rig.commands import Running
from tests.rig.home import eventually, put
from tests.rig.transcripts import append, call

server, fleet, listen = nats.server, nats.fleet, nats.listen

BEAT = b'{"host":"a","down":null,"health":{},"models":[]}'


def test_three_daemons_are_one_view(home, server, fleet, listen):
    seen = listen()  # before any forwarder has made the stream
    hosts = [fleet.host(name, server.url) for name in ("a.example.com", "a.*", "> b")]
    for host, used in zip(hosts, (20_000, 110_000, 170_000), strict=True):
        append(host.projects / "p/same.jsonl", call(used))
    eventually(lambda: len(seen.of(type="mode")) == 3)

    status = json.loads(home.run("hydrad", "status", "--json", "--nats", server.url).stdout)
    assert status["health"] == {"ok": True, "problems": []}
    assert len(status["sessions"]) == 3
    for host in hosts:
        assert host.session("same") | {"host": host.name, "lost": False} in status["sessions"]
        assert nats.as_logged(seen.of(host=host.name)) == host.events()
    assert {message.subject for message in server.stored()} == {
        "hydrad.events.a=2Eexample=2Ecom",
        "hydrad.events.a=2E=2A",
        "hydrad.events.=3E=20b",
    }
    assert "3 host(s), 0 lost." in home.run("hydrad", "status", "--nats", server.url).stdout


def test_looking_at_an_unused_server_changes_nothing(server):
    assert "no host forwards" in server.client.status()["health"]["problems"][0]
    assert server.admin(lambda js: js.streams_info()) == []


def test_a_record_follows_changes_that_make_no_event(server, fleet, listen):
    host, name = fleet.host("a", server.url), "é.*" * 170
    seen = listen(types=["observation"])
    host.at(10, name)
    host.at(12, name)
    eventually(lambda: seen.of(type="observation", host="a", session=name, pct=12))
    assert [model["host"] for model in eventually(lambda: server.client.status()["models"])] == [
        "a"
    ]


def test_a_status_is_never_behind_an_event(server, fleet):
    host = fleet.host("a", server.url)
    messages = server.client.subscribe(timeout=60)
    next(messages)
    run = host.client.run_start(max_steps=5)["run"]
    assert next(messages)["type"] == "run_started"
    assert [(r["host"], r["run"]) for r in server.client.status()["runs"]] == [("a", run)]
    host.client.run_end(run)
    assert next(messages)["type"] == "run_ended"
    assert server.client.status()["runs"] == []
    for _ in range(4):
        host.flap(1)
        assert {("a", "s"): next(messages)["to"]} == server.modes()


async def test_filters_and_resume_work_as_on_the_socket(server, fleet):
    host, client = fleet.host("a", server.url), AsyncClient(nats=server.url)
    live = client.subscribe(session="s")
    await anext(live)
    host.flap(1, "other")
    host.flap(2)
    first, second = await anext(live), await anext(live)
    resumed = client.subscribe(since=first["fleet_seq"], epoch=first["fleet_epoch"])
    assert "gap" not in await anext(resumed)
    assert await anext(resumed) == second
    assert [record["session"] for record in (await client.status("s"))["sessions"]] == ["s"]
    elsewhere = client.subscribe(since=1, epoch="another")
    assert (await anext(elsewhere))["gap"]
    for subscription in live, resumed, elsewhere:
        await subscription.aclose()
    with pytest.raises(RequestError, match="'mood'"):
        await anext(client.subscribe(types=["mood"]))


def test_a_subscriber_is_told_of_events_that_expired(server, fleet):
    fleet.host("a", server.url).flap(3)
    eventually(lambda: len(server.stored()) == 3)
    server.admin(lambda js: js.purge_stream(layout.EVENTS, keep=1))
    assert next(server.client.subscribe(since=1))["gap"]
    assert "gap" not in next(server.client.subscribe(since=2))


def test_a_long_replay_is_whole_and_in_order(server, fleet):
    fleet.host("a", server.url)
    (other := fleet.host("b")).at(10)
    event = other.events()[0] | {"host": "b", "cwd": "x" * 50_000}

    async def fill(js):  # more than a reader may buffer, so flow control has to work
        for seq in range(1000):
            await js.publish("hydrad.events.b", json.dumps(event | {"seq": seq}).encode())

    server.admin(fill)
    messages = (m for m in server.client.subscribe(since=0, timeout=90) if m["type"] == "mode")
    assert [message["seq"] for message in islice(messages, 1000)] == list(range(1000))


def test_messages_of_other_programs_are_passed_over(home, server, fleet, listen):
    host, seen = fleet.host("a", server.url), listen()
    halves = (
        {"session": "x"},
        {"run": "x"},
        {"type": "mode", "time": "", "host": "x"},
        {"host": "x", "down": None, "health": {"problems": 1}, "models": []},
    )
    for subject in "hydrad.events.x", "$KV.hydrad.host.x", "$KV.hydrad.session.a.x", "$KV.hydrad.x":
        for junk in b"\xff", b"[]", b"{}", *(json.dumps(half).encode() for half in halves):
            server.admin(lambda js, subject=subject, junk=junk: js.publish(subject, junk))
    host.at(10)
    eventually(lambda: seen.of(type="mode"))
    assert [message["type"] for message in seen.messages] == ["status", "mode"]
    assert server.modes() == {("a", "s"): "normal"}
    done = home.run("hydrad", "status", "--nats", server.url)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_silent_host_and_a_hung_daemon_are_lost_until_they_return(server, fleet, listen):
    silent, hung, well = (fleet.host(name, server.url) for name in ("silent", "hung", "well"))
    for host in silent, hung, well:
        host.at(10)
    eventually(lambda: len(server.modes()) == 3)
    seen = listen(session="meanwhile")
    silent.forwarder.send_signal(signal.SIGSTOP)
    hung.daemon.send_signal(signal.SIGSTOP)
    silent.at(20, "meanwhile")
    eventually(lambda: len(seen.of(type="host_lost")) == 2, timeout=60)

    status = server.client.status()
    lost = {"silent": True, "hung": True, "well": False}
    assert {record["host"]: record["lost"] for record in status["sessions"]} == lost
    assert {host["host"]: not host["health"]["ok"] for host in status["hosts"]} == lost
    assert [text.split(":")[0] for text in status["health"]["problems"]] == [
        "hung is lost",
        "silent is lost",
    ]
    silent.forwarder.send_signal(signal.SIGCONT)
    hung.daemon.send_signal(signal.SIGCONT)
    eventually(lambda: len(seen.of(type="host_back")) == 2)
    assert not any(server.hosts().values())
    assert eventually(lambda: seen.of(type="mode"))[0]["late"]


def test_a_host_is_lost_within_thirty_seconds_and_forgotten_after_a_day():
    picture = Picture()
    picture.store("host.a", BEAT, 1000)
    assert list(picture.judge(1000 + 3 * layout.BEAT)) == []
    assert [event["type"] for event in picture.judge(1025)] == ["host_lost"]
    assert list(picture.judge(1000 + layout.DAY)) == []
    assert picture.status(Filter())["hosts"] == []


def test_the_last_word_on_an_ended_session_is_true(daemon):
    record = json.dumps(daemon.client.record("s", "m", 1000)).encode()
    picture, ended = Picture(), {"host": "a", "session": "s"}
    picture.store("host.a", BEAT, 1000)
    assert list(picture.ended(ended, 1002)) == []
    assert list(picture.update("session.a.s", record, 1001)) == []  # overtaken
    assert len(list(picture.update("session.a.s", record, 1003))) == 1  # it woke
    assert [e["type"] for e in picture.ended(ended | {"late": True}, 1004)] == ["observation"]


def test_wait_acts_on_no_stale_record_or_late_event(home, server, fleet, listen):
    wait = "hydrad", "wait", "--nats", server.url, "--mode", "critical"
    host = fleet.host("a", server.url)
    host.at(85, "recovers")
    eventually(server.modes)
    assert home.run(*wait, "--timeout", 0).stdout == "recovers on a is emergency at 85%\n"
    assert host.stop_forwarder() == 0
    assert home.run(*wait, "--timeout", 0).returncode == 124

    waiting = home.spawn(*wait, "--json", stdout=subprocess.PIPE)
    eventually(lambda: server.admin(lambda js: js.consumers_info(layout.EVENTS)))
    host.flap(3, "recovers")
    host.at(77, "stays")
    host.forward(server.url)
    assert json.loads(waiting.communicate(timeout=60)[0])["session"] == "stays"


def test_watch_names_the_host_of_each_line(home, server, fleet):
    host = fleet.host("a", server.url)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    watch = home.spawn("hydrad", "watch", "--nats", server.url, **pipes)
    watch.stderr.readline()
    host.at(55)
    assert watch.stdout.readline().split()[1:3] == ["a", "s"]
    host.kill()
    assert watch.stdout.readline().endswith("a  host lost: its daemon does not answer\n")
    host.serve()
    assert watch.stdout.readline().endswith("a  host back\n")


def test_a_script_that_leaves_a_subscription_open_still_exits(home, server):
    script = f"""from hydrad.client import Client
messages = Client(nats="{server.url}").subscribe()
print(next(messages)["type"])"""
    done = home.run(sys.executable, "-c", script)
    assert (done.returncode, done.stdout, done.stderr) == (0, "status\n", "")


def test_one_machine_sees_nothing_of_the_fleet(daemon):
    env = {"NATS_URL": "not a URL", "PYTHONPROFILEIMPORTTIME": "1"}
    done = daemon.run("hydrad", "status", "--json", env=env)
    assert "hosts" not in json.loads(done.stdout)
    imported = {line.split()[-1] for line in done.stderr.splitlines()}
    assert "hydrad.client" in imported
    assert not imported & {"hydrad.fleet", "nats", "anyio", "asyncio"}


@pytest.mark.parametrize("command", ["status", "forward"])
def test_a_missing_extra_is_named(home, command):
    script = "import sys; sys.modules['nats'] = None; from hydrad.cli import main; main()"
    done = home.run(sys.executable, "-c", script, command, "--nats", "not a URL")
    assert done.stderr.startswith("hydrad: this needs the extra `fleet`. Reinstall from your clone")


def test_filters_do_not_hide_a_lost_host(home, server, fleet):
    early, host = fleet.host("early", server.url), fleet.host("a", server.url)
    early.stop_forwarder()
    options = "--nats", server.url, "--mode", "critical"
    watch = Running(home, "hydrad", "watch", *options, "--exec", "echo $HYDRAD_TYPE")
    wait = Running(home, "hydrad", "wait", *options)
    for command in watch, wait:
        command.says("early: host lost")
    host.stop_forwarder()
    for command in watch, wait:
        command.says("a: host lost: its forwarder was stopped")
    host.forward(server.url)
    watch.says("a: host back")
    host.at(85)
    assert watch.lines(1) == ["mode"]


def test_an_event_of_an_unknown_type_reaches_viewers(server, fleet, listen):
    seen, host = listen(), fleet.host("a", server.url)
    host.at(10)
    eventually(lambda: seen.of(type="mode"))
    host.stop()
    log_an_unknown_event(host)
    host.serve()
    host.at(85)
    eventually(lambda: seen.of(to="emergency"))
    assert nats.as_logged(seen.of(host="a")) == host.events()
    assert seen.of(type="weather", sky="grey")


def test_the_morning_report_has_each_hosts_runs_with_their_cost(home, server, fleet):
    a, b = (fleet.host(name, server.url).client for name in "ab")
    for client, name, cost in (a, "port", 1.25), (b, "lint", 2):
        client.run_start(name=name, max_cost=5)
        client.run_charge(name, cost=cost)
    a.run_end("port")
    b.record("s", "m", 1000, run="lint", spend={"output": 10, "usd": 0.5})

    def rows():
        shown = home.run("hydrad", "runs", "--since", "1h", "--nats", server.url).stdout
        return "done" in shown and "$3.75" in shown and [x.split() for x in shown.splitlines()]

    _, port, lint, _ = eventually(rows, timeout=40)
    assert (port[:3], port[-1][:2]) == (["port", "done", "$1.25"], "a:")
    assert (lint[0], lint[1][:4], lint[-1][:2]) == ("lint", "live", "b:")
    assert eventually(lambda: server.client.status()["sessions"])[0]["spend"]["usd"] == 0.5


def test_runs_are_listed_after_the_host_that_wrote_last_was_purged(home, server, fleet):
    a, b = (fleet.host(name, server.url) for name in "ab")
    a.client.run_start(name="port")
    a.client.run_end("port")
    nats.assert_arrives_once(a, server.events)
    b.at(85)
    nats.assert_arrives_once(b, server.events)
    server.admin(lambda js: js.purge_stream("HYDRAD_EVENTS", subject="hydrad.events.b"))
    assert "done" in home.run("hydrad", "runs", "--nats", server.url, timeout=15).stdout


def test_activity_and_quota_reach_the_fleet(home, server, fleet, listen):
    seen, host = listen(types=["activity"]), fleet.host("a", server.url)
    path = append(host.projects / "p/s.jsonl", *step("make"))
    eventually(lambda: seen.of(to="working"))
    wait = Running(home, "hydrad", "wait", "--nats", server.url, "--activity", "limited", "--json")
    append(path, usage_limit(4 * 10**9))
    assert json.loads(wait.lines(1)[0])["host"] == "a"
    [quota] = eventually(lambda: server.client.status()["quota"], timeout=30)
    assert quota == host.client.status()["quota"][0] | {"host": "a", "lost": False}
    [record] = server.client.status()["sessions"]
    assert (record["activity"], record["resets_at"]) == ("limited", quota["resets_at"])
    eventually(lambda: seen.of(to="limited"))
    assert nats.as_logged(seen.of(host="a")) == host.events("activity")


def test_budgets_and_their_events_reach_the_fleet_under_any_name(home, server, fleet, listen):
    seen, host, name = listen(), fleet.host("a", server.url), "* >.é"
    day = {"name": name, "per": "day", "max_cost": 10}
    put(host.settings, {"budgets": [day, {"name": "each", "per": "session", "max_cost": 20}]})
    eventually(lambda: host.client.status()["budgets"])
    host.client.record("s", "m", 1, spend={"input": 10, "usd": 9})
    eventually(lambda: seen.of(type="budget", host="a", name=name, to="warning"))
    assert server.client.status()["budgets"][0]["state"] == "warning"
    own = [budget | {"host": "a", "lost": False} for budget in host.client.status()["budgets"]]
    eventually(lambda: server.client.status("s")["budgets"] == own)
    assert server.client.status("other")["budgets"] == []
    shown = home.run("hydrad", "budgets", "--nats", server.url).stdout
    assert re.search(rf"a +{re.escape(name)} +today .* 90%", shown)
    waited = home.run("hydrad", "wait", "--budget", "warning", "--nats", server.url).stdout
    assert waited == f"{name} (today): $9.00 of $10.00 on a\n"
    put(host.settings, "{}")
    eventually(lambda: server.client.status()["budgets"] == [])


def test_a_host_with_no_budgets_or_a_broken_one_is_shown():
    picture = Picture()
    picture.store("host.a", BEAT, 0)
    picture.store("budget.a.daily", b'{"name":"daily","limits":7}', 0)
    status = picture.status(Filter())
    assert (len(status["hosts"]), status["budgets"], status["runs"]) == (1, [], [])
