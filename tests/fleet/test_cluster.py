"""Three real servers, of which any one may go."""

import signal
from contextlib import closing

from hydrad.client import AsyncClient, Client
from hydrad.fleet import layout
from hydrad.fleet.stores import MIB, STORES
from tests.rig import nats
from tests.rig.home import eventually
from tests.rig.nats import (
    Cluster,
    Listener,
    assert_arrives_once,
    documented_users,
    more_events,
    writing,
)

fleet = nats.fleet


def test_each_server_is_lost_in_turn_under_writes(home, fleet):
    cluster = Cluster(home)
    hosts = [fleet.host(name, cluster.url) for name in "ab"]
    with closing(Listener(AsyncClient(nats=cluster.url))) as seen:
        with writing(*hosts, every=0.05):
            for node in cluster.nodes.values():
                eventually(cluster.is_replicated, timeout=60)
                node.stop(signal.SIGKILL)
                assert cluster.hosts().keys() == {"a", "b"}
                for host in hosts:  # events arrive while it is away
                    more_events(host, 3)
                    last = host.client.status()["seq"]
                    eventually(lambda h=host, last=last: seen.of(host=h.name, seq=last), timeout=60)
                node.start()
        for host in hosts:
            assert_arrives_once(host, lambda: seen.messages)
            assert_arrives_once(host, cluster.events)
        assert not seen.of(gap=True) + seen.of(type="gap")


async def as_version_0_1_made_them(js):
    await js.create_key_value(bucket="hydrad", ttl=layout.DAY, max_bytes=256 * MIB)
    await js.create_key_value(bucket="hydrad-cursors", ttl=365 * layout.DAY, max_bytes=16 * MIB)
    limits = {"max_age": 7 * layout.DAY, "max_bytes": 512 * MIB}
    await js.add_stream(name="HYDRAD_EVENTS", subjects=["hydrad.events.*"], **limits)


def test_stores_that_a_forwarder_made_with_one_replica_are_raised(home, fleet):
    cluster, host = Cluster(home), fleet.host("a")
    cluster.admin(as_version_0_1_made_them)
    before = [cluster.stream(store.stream) for store in STORES]
    with writing(host):
        more_events(host)
        host.forward(cluster.url)
        eventually(cluster.is_replicated, timeout=60)
        more_events(host)
    for old in before:
        raised = old.config.evolve(num_replicas=3, allow_direct=old.config.name == "KV_hydrad")
        assert cluster.stream(old.config.name).config == raised
    cluster.nodes[before[-1].cluster.leader].stop()  # the one that held the only copy
    host.flap(1)
    assert_arrives_once(host, cluster.events)


def test_a_cluster_with_no_room_for_replicas_is_told_the_need(home, fleet):
    cluster = Cluster(home, "jetstream { max_file: 600MB }")
    cluster.admin(as_version_0_1_made_them)
    host = fleet.host("a", cluster.url)
    eventually(lambda: "MiB for each of 3 replicas" in host.diagnostics(), timeout=30)


def test_with_no_leader_a_viewer_gets_the_last_known_status(home, fleet):
    cluster = Cluster(home, documented_users())
    fleet.host("a", cluster.url.replace("//", "//forwarder:secret@")).at(85)
    eventually(lambda: cluster.events() and cluster.is_replicated(), timeout=60)
    for name in "n0", "n1":  # two, so that no election can end
        cluster.nodes[name].stop(signal.SIGKILL)
    status = Client(nats=cluster.url.replace("//", "//viewer:secret@")).status()
    assert [(s["host"], s["pct"], s["lost"]) for s in status["sessions"]] == [("a", 85, False)]
    assert "has no leader" in status["health"]["problems"][0]


def test_a_small_cluster_fits_and_an_operators_single_replica_stays(home, fleet):
    cluster = Cluster(home, "jetstream { max_file: 100MB }")
    cluster.admin(lambda js: js.create_key_value(bucket=layout.CURSORS, max_bytes=MIB))
    host = fleet.host("a", cluster.url)
    eventually(lambda: "KV_hydrad-cursors has one replica" in host.diagnostics())
    assert "short of storage" in host.diagnostics()

    def replicas():
        return [cluster.stream(store.stream).config.num_replicas for store in STORES]

    eventually(lambda: replicas() == [3, 1, 3], timeout=60)
