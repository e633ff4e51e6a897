"""What a forwarder makes on one server, however much room that has."""

import pytest

from hydrad.fleet.stores import MIB, STORES
from tests.rig import nats
from tests.rig.nats import Nats, assert_arrives_once

fleet = nats.fleet

ACCOUNT = """accounts { a { jetstream { max_file: 300MB }, users: [{ user: u, password: p }] } }
no_auth_user: u"""


def sizes(server):
    configs = [
        server.admin(lambda js, s=store: js.stream_info(s.stream)).config for store in STORES
    ]
    assert all(config.max_age > 0 for config in configs)
    return [config.max_bytes / MIB for config in configs]


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ("jetstream { max_file: 1GB }", [256, 16, 512]),
        ("jetstream { max_file: 273MB }", [64, 4, 128]),  # the buckets alone would fill it
        ("jetstream { max_file: 13MB }", [4, 0.25, 8]),
        (ACCOUNT, [64, 4, 128]),
    ],
    ids=["large", "small", "least", "small account"],
)
def test_the_stores_are_bounded_and_shrink_together_to_fit(home, fleet, config, expected):
    server = Nats(home, config)
    host = fleet.host("a", server.url)
    host.flap(1)
    assert_arrives_once(host, server.events)
    assert sizes(server) == expected
    assert ("in place of 784 MiB" in host.diagnostics()) == (expected[0] < 256)


def test_a_server_that_is_too_small_is_told_the_need_and_works_once_it_has_grown(home, fleet):
    server = Nats(home, "jetstream { max_file: 10MB }")
    done = home.run("hydrad", "forward", "--nats", server.url)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "needs 13 MiB for each replica, and uses up to 784 MiB" in done.stderr
    server.stop()
    server = Nats(home, "jetstream { max_file: 1GB }")  # on the same folder
    fleet.host("a", server.url)
    assert sizes(server) == [256, 16, 512]


def test_the_stores_fit_an_accounts_limit_for_each_stream(home, fleet):
    account = "jetstream: {disk_max_stream_bytes: 100MB}, users: [{user: u, password: p}]"
    server = Nats(home, f"accounts {{ A: {{ {account} }} }}\nno_auth_user: u")
    assert "get 98 MiB in place of 784 MiB" in fleet.host("a", server.url).diagnostics()
