"""Five real clients, side by side under one daily budget."""

import os
import random
import signal
import threading
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress

import pytest

from hydrad.client import DaemonUnavailable
from tests.rig.clients import Sandbox
from tests.rig.console import START_TIMEOUT
from tests.rig.home import eventually, unbroken_chains
from tests.rig.standing import DAILY, STEP, endless, install

pytestmark = [pytest.mark.long, pytest.mark.timeout(600)]

TO_THE_CAP = 30  # responses, of all five together
TEAMS = (
    ("claude-code", "codex", "gemini", "copilot", "pi"),
    ("claude-code", "codex", "opencode", "qwen", "copilot"),
)


@contextmanager
def killing_daemons(home, seed):
    """Kill the daemon, and each one that a hook starts, at a random moment. Yield their pids."""
    chance, is_over, killed = random.Random(seed), threading.Event(), []

    def kill():
        while not is_over.is_set():
            with suppress(DaemonUnavailable):
                pid = home.health()["pid"]
                if not is_over.wait(chance.uniform(0, 0.6)):
                    os.kill(pid, signal.SIGKILL)
                    killed.append(pid)
            is_over.wait(0.1)

    (killer := threading.Thread(target=kill)).start()
    try:
        yield killed
    finally:
        is_over.set()
        killer.join()


@pytest.mark.parametrize("seed", [None, 1, 2], ids=["calm", "killed", "killed again"])
@pytest.mark.parametrize("team", TEAMS, ids="+".join)
def test_five_agents_stop_within_a_response_each(home, team, seed):
    with ExitStack() as stack:
        clients = [stack.enter_context(closing(Sandbox(home, agent))) for agent in team]
        install(clients[0], DAILY | {"max_tokens": TO_THE_CAP * STEP - STEP // 2})
        all_have_asked = threading.Event()
        for client in clients:
            steps = list(endless(client.profile, 2 * TO_THE_CAP))
            steps[0].held_until = all_have_asked
            client.api.script(main=steps)
        running = [client.spawn(*client.profile.command()) for client in clients]
        eventually(lambda: all(client.api.prompts("main") for client in clients), START_TIMEOUT)

        with killing_daemons(home, seed) if seed else nullcontext([]) as killed:
            all_have_asked.set()
            said = [process.communicate(timeout=300) for process in running]

        responses = {x.profile.agent: len(x.api.prompts("main")) for x in clients}
        print(responses, f"with {len(killed)} daemons killed")
        # When the last request is let through, each of the other four can have one on its way.
        assert TO_THE_CAP <= sum(responses.values()) <= TO_THE_CAP + 4, said
        assert bool(killed) == bool(seed)

        assert clients[0].run("hydrad", "budgets").returncode == 0  # this starts a daemon
        home.client.spend()  # which has now read every byte
        [budget] = home.client.status()["budgets"]
        on_disk = sum(sum(x.api.served(*x.profile.on_disk).values()) for x in clients)
        assert (budget["state"], budget["counters"]["tokens"]) == ("spent", on_disk)
        assert [event["to"] for event in home.events("budget")] == ["warning", "spent"]
        unbroken_chains(home.events())
