"""A team's spend, through a real server."""

import json
import re
import shutil
import sqlite3
import time
import uuid
import zlib
from contextlib import closing

import pytest

from hydrad.client import RequestError
from hydrad.fleet import shapes
from tests.cli.test_spend import DAY, PRICES, at, dollar, rows
from tests.rig import nats
from tests.rig.filling import make_old
from tests.rig.home import eventually, put
from tests.rig.nats import Nats, assert_arrives_once, documented_users
from tests.rig.transcripts import append, prompt

server, fleet = nats.server, nats.fleet


def start(fleet, name, zone="UTC"):
    host = fleet.host(name)
    put(host.settings, PRICES.format(1) + f"timezone: {zone}")
    host.client.spend()  # which waits until the file is in force
    return host


def becomes(client, expected, by="host"):
    def dollars():
        return {row[by]: row["usd"] for row in client.spend(by=by, since="all")}

    eventually(lambda: dollars() == expected, timeout=30)


def test_hosts_in_other_zones_add_up_in_the_viewers_days(home, server, fleet):
    assert server.client.spend() == []
    midnight = at("2025-02-01T00:00+05:45")
    east, west = start(fleet, "a.b *>", "Asia/Tokyo"), start(fleet, "b", "America/Denver")
    responses = dollar(midnight - 1, cwd="/x.* >"), dollar(midnight, cwd="/x.* >")
    append(east.projects / "p/s.jsonl", prompt("secret", cwd="/x.* >"), *responses)
    append(west.projects / "p/s.jsonl", dollar(midnight, cwd="/y"))
    west.client.record("loop", "m", 1, cwd="/y", spend={"input": 1, "usd": 0.5})
    for host in east, west:
        host.forward(server.url)
    becomes(server.client, {"a.b *>": 2, "b": 1.5})
    server.admin(lambda js: js.publish("$KV.hydrad-spend.c.2025-01.31", b"no day"))

    put(home.settings, "timezone: Asia/Kathmandu")
    found = rows(home, "--nats", server.url, "--by", "day,host,project", "--until", "2025-02-01")
    assert [(x["day"], x["host"], x["project"], x["usd"]) for x in found] == [
        ("2025-01-31", "a.b *>", "/x.* >", 1),
        ("2025-02-01", "a.b *>", "/x.* >", 1),
        ("2025-02-01", "b", "/y", 1),
    ]
    assert [row["usd"] for row in server.client.spend(since="12h")] == [0.5]
    subject = "$KV.hydrad-spend.a=2Eb=20=2A=3E.2025-01.31"
    sent = zlib.decompress(
        server.admin(lambda js: js.get_last_msg("KV_hydrad-spend", subject)).data
    )
    assert (b"mine" in sent, b"secret" in sent, b"msg_" in sent) == (True, False, False)


def test_old_days_are_corrected_and_nothing_counts_twice(server, fleet):
    host, last_year = start(fleet, "a"), time.time() - 400 * DAY
    path = append(host.projects / "p/s.jsonl", dollar(last_year))
    host.forward(server.url)
    becomes(server.client, {"a": 1})
    append(host.projects / "p/late.jsonl", dollar(last_year))
    put(host.settings, PRICES.format(2))
    becomes(server.client, {"a": 4})

    host.stop_forwarder()  # while it is away, it spends more and gets another name
    append(path, dollar(last_year + 0.001), dollar())
    host.name = "renamed"
    host.forward(server.url)
    becomes(server.client, {"renamed": 8})

    server.admin(lambda js: js.delete_key_value("hydrad-spend"))
    becomes(server.client, {"renamed": 8})

    host.stop_forwarder(), host.stop()  # a new installation, under the same name
    shutil.rmtree(host.state), shutil.rmtree(host.projects / "p")
    append(host.projects / "p/new.jsonl", dollar())
    host.serve(), host.forward(server.url)
    becomes(server.client, {"s": 6, "late": 2, "new": 2}, by="session")


def test_a_day_that_is_larger_than_a_message_arrives_whole(home, fleet):
    server, host = Nats(home, "max_payload: 4096"), start(fleet, "a")
    noon = at("2025-02-01T12:00Z")

    def add_sessions(count):
        for _ in range(count):
            append(host.projects / f"p/{uuid.uuid4()}.jsonl", dollar(noon))

    append(host.projects / "p/older.jsonl", dollar(noon - DAY))
    host.stop()  # so that the files are old when it finds them, and make no events
    add_sessions(150), make_old(host.projects)
    host.serve(), host.forward(server.url)
    becomes(server.client, {"a": 151})

    host.stop_forwarder(), host.stop()  # a new installation keeps every part, and adds more
    shutil.rmtree(host.state), shutil.rmtree(host.projects / "p")
    add_sessions(300), make_old(host.projects)
    host.serve(), host.forward(server.url)
    becomes(server.client, {"a": 451})


def test_a_copy_counts_once_though_only_its_first_host_knows_of_a_run(server, fleet):
    first, second = start(fleet, "a"), start(fleet, "b")
    quarter = at("2025-02-01T12:00Z")
    responses = [dollar(quarter + seconds) for seconds in (1, 61, 121)]
    for host in first, second:
        append(host.projects / "p/s.jsonl", *responses)
    append(second.projects / "p/other.jsonl", dollar(quarter - DAY))
    first.stop()
    with closing(sqlite3.connect(first.state / "state.db")) as database, database:
        joined = "INSERT INTO memberships VALUES ('s', ?, 'run-1', 'claude-code', NULL, ?)"
        database.execute(joined, [quarter + 60, quarter + 200])
    first.serve(), first.forward(server.url)
    becomes(server.client, {None: 1, "run-1": 2}, by="run")
    second.forward(server.url)
    becomes(server.client, {"s": 3, "other": 1}, by="session")


def test_reports_of_adjoining_spans_add_up(server, fleet):
    host, cut = start(fleet, "a"), "2025-02-01T12:20Z"
    append(host.projects / "p/s.jsonl", dollar(at(cut) - 600), dollar(at(cut) + 60))
    host.forward(server.url)
    becomes(server.client, {"a": 2})
    for bound in "since", "until":
        assert [row["usd"] for row in server.client.spend(**{bound: cut})] == [1]
    with pytest.raises(RequestError, match="quarters of an hour"):
        server.client.spend(since=cut, until="2025-02-01T12:25Z")


def test_the_documented_permissions_are_enough(home, fleet):
    server = Nats(home, documented_users())
    host = start(fleet, "a")
    append(host.projects / "p/s.jsonl", dollar())
    host.forward(server.url.replace("//", "//forwarder:secret@"))
    becomes(server.client, {"a": 1})
    [row] = rows(home, "--nats", server.url.replace("//", "//viewer:secret@"), "--by", "host")
    assert row["usd"] == 1


def test_with_the_permissions_of_an_older_fleet_only_spend_is_missing(home, fleet):
    server = Nats(home, re.sub(r'"[^"\n]*hydrad-spend[^"\n]*",?', "", documented_users()))
    host = fleet.host("a", server.url.replace("//", "//forwarder:secret@"))
    eventually(lambda: "spend is not sent" in host.diagnostics())
    host.flap(3)
    assert_arrives_once(host, server.events)
    assert (server.hosts(), "trying again" in host.diagnostics()) == ({"a": False}, False)
    done = home.run("hydrad", "spend", "--nats", server.url.replace("//", "//viewer:secret@"))
    assert (done.returncode, "does not allow this user enough" in done.stderr) == (1, True)


def test_a_full_bucket_is_told_of(server, fleet):
    server.admin(lambda js: js.create_key_value(bucket="hydrad-spend", max_bytes=100))
    host = fleet.host("a", server.url)
    host.client.record("loop", "m", 1, spend={"input": 1})
    eventually(lambda: "spend is not sent" in host.diagnostics())


def test_a_session_of_a_host_that_knows_no_projects_is_shown(daemon):
    record = daemon.client.record("loop", "m", 1)
    del record["project"]
    assert shapes.record(json.dumps(record).encode()) == record
