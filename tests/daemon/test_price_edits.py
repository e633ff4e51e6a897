"""Editing a price while the daemon runs."""

import pytest

from hydrad.client import RequestError
from tests.rig.home import eventually, put
from tests.rig.transcripts import SONNET, append, call

MILLION = {"input_tokens": 0, "output_tokens": 1_000_000}


def set_price(home, output):
    put(home.registry, {"models": [{"id": SONNET, "price": {"input": 0, "output": output}}]})


def test_an_edit_reprices_a_session_but_charges_a_run_only_from_then_on(home):
    set_price(home, 1)
    home.serve()
    path, outside = (
        append(home.projects / f"p/{name}.jsonl", call(10, usage=MILLION)) for name in "so"
    )
    run = home.client.run_start(max_cost=99)["run"]

    def cost_after(responses):
        append(path, *(call(10, usage=MILLION) for _ in range(responses)))
        told = {"session_id": "s", "hook_event_name": "Stop", "transcript_path": str(path)}
        home.hook(told, env={"HYDRAD_RUN": run})
        return home.client.run_charge(run)["counters"]["cost"]

    assert (cost_after(0), cost_after(2)) == (0, 2)
    set_price(home, 10)
    eventually(lambda: home.session(outside.stem)["spend"]["usd"] == 10)
    assert cost_after(3) == 2 + 30


def test_no_cap_in_dollars_begins_while_a_price_is_refused(daemon):
    set_price(daemon, -100)
    done = daemon.run("hydrad", "run", "--max-cost", 50, "true")
    assert (done.returncode, f"{daemon.registry}: entry 1" in done.stderr) == (125, True)
    with pytest.raises(RequestError, match="output"):
        daemon.client.run_start(max_cost=50)
    assert daemon.client.run_start(max_tokens=50)["run"]
    set_price(daemon, 100)
    assert daemon.client.run_start(max_cost=50)["run"]
