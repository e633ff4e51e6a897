"""Runs that their supervisors bring back to a daemon which knows nothing of them."""

import itertools

import pytest

from hydrad.daemon.runs.lost import SUPERVISOR_TIMEOUT
from tests.rig.home import eventually


class Supervisor:
    def __init__(self, home, run, parent=None):
        self._home, self.heard, self.notes = home, None, {}
        self._facts = {"run": run, "parent": parent, "limits": {"max_tokens": 10**6}, "elapsed": 0}
        self._facts["program"] = "claude"
        self.connect()

    def connect(self):
        self._connection = self._home.connect()
        self._connection.send({"op": "run.hand_back", "notes": list(self.notes.values())})
        self._connection.send({"op": "run.supervise", **self._facts, "last_record": self.heard})
        self.hear()

    def hear(self, tokens=0):
        while True:
            self.heard = self._connection.next()
            self.notes |= self.heard.pop("notes")
            if self.heard["counters"]["tokens"] >= tokens:
                return


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))), ids=str)
def test_nested_runs_agree_though_each_supervisor_heard_last_of_another_charge(daemon, order):
    outer = Supervisor(daemon, "run-a")
    nested = outer, Supervisor(daemon, "run-b", "run-a"), Supervisor(daemon, "run-c", "run-b")
    for supervisor, (more, total) in zip(nested, [(1, 1), (10, 11), (100, 111)], strict=True):
        daemon.client.run_charge("run-c", tokens=more)
        supervisor.hear(total)
    daemon.kill()
    daemon.state.rename(daemon.path / "gone")
    daemon.serve()
    for place in order:
        nested[place].connect()
    tokens = [run["counters"]["tokens"] for run in daemon.client.status()["runs"]]
    assert list(map(repr, tokens)) == ["111"] * 3  # a count stays a whole number


def test_a_supervisor_that_was_stopped_meanwhile_still_brings_its_run_back(daemon):
    supervisor = Supervisor(daemon, "run-a")
    unsupervised = daemon.client.run_start(max_steps=1)["run"]
    daemon.client.run_charge("run-a", tokens=7)
    supervisor.hear(7)
    daemon.kill()
    for stored in daemon.state.glob("state.db*"):
        stored.unlink()
    daemon.serve()
    eventually(lambda: daemon.events("run_ended"), timeout=SUPERVISOR_TIMEOUT + 30)
    supervisor.connect()
    assert [event["run"] for event in daemon.events("run_ended")] == [unsupervised]
    assert (supervisor.heard["counters"]["tokens"], supervisor.heard["stopped"]) == (7, None)
