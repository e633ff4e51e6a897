"""The users that docs/reference/fleet.md describes, on a real server."""

import asyncio
from contextlib import closing

import nats as nats_client
import pytest

from hydrad.client import AsyncClient
from hydrad.fleet import layout
from hydrad.fleet.stores import STORES
from tests.rig import nats
from tests.rig.home import eventually
from tests.rig.nats import Listener, Nats, assert_arrives_once, documented_users

fleet = nats.fleet

DESTRUCTIVE = [
    f"$JS.API.STREAM.{verb}.{store.stream}"
    for verb in ("DELETE", "PURGE", "MSG.DELETE")
    for store in STORES
]
WRITING = [
    *(f"$JS.API.STREAM.{verb}.{store.stream}" for verb in ("CREATE", "UPDATE") for store in STORES),
    "hydrad.events.a",
    "$KV.hydrad.host.a",
    "$KV.hydrad-cursors.a",
]


@pytest.fixture
def server(home):
    return Nats(home, documented_users() + "jetstream { max_file: 300MB }")


def login(server, user):
    return server.url.replace("//", f"//{user}:secret@")


async def refused(url, subjects):
    """Those of the subjects that the server does not let this user publish to."""
    errors = []

    async def note(error):
        errors.append(str(error))

    async with await nats_client.connect(url, error_cb=note) as connection:
        for subject in subjects:
            await connection.publish(subject, b"{}")
        for _ in range(2):  # the first ping can overtake what is still buffered
            await connection.flush()
    return [s for s in subjects if any(f'publish to "{s.lower()}"' in e.lower() for e in errors)]


def test_they_are_enough_for_all_that_each_does(server, fleet):
    host = fleet.host("a", login(server, "forwarder"))
    host.flap(3)
    assert_arrives_once(host, server.events)

    async def enough_for_flow_control(js):
        for _ in range(40):
            await js.publish(layout.events_subject("filler"), b"x" * 500_000)
            await js.publish("$KV.hydrad.session.a.filler", b"x" * 500_000)

    with closing(Listener(AsyncClient(nats=login(server, "viewer")), since=0)) as seen:
        server.admin(enough_for_flow_control)
        host.flap(1)
        assert_arrives_once(host, lambda: seen.messages)
        assert not seen.of(type="disconnected")
    twin = fleet.host("a")
    assert twin.forward(login(server, "forwarder"), ready=False).wait(30) == 1
    assert "another forwarder runs as a" in twin.diagnostics()
    assert "trying again" not in host.diagnostics()


def test_neither_may_delete_or_purge_and_a_viewer_may_not_write(server, fleet):
    host = fleet.host("a", login(server, "forwarder"))
    host.flap(3)
    assert_arrives_once(host, server.events)
    for user, subjects in ("forwarder", DESTRUCTIVE), ("viewer", DESTRUCTIVE + WRITING):
        assert asyncio.run(refused(login(server, user), subjects)) == subjects
    assert len(server.events()) == 3
    assert eventually(server.hosts) == {"a": False}
