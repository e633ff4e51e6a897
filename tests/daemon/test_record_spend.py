"""Spend that an agent of the user's own reports."""

import pytest

from hydrad.client import RequestError


@pytest.mark.parametrize("amount", ["NaN", "-Infinity", "1e400", "-1"])
def test_an_amount_that_is_no_number_is_refused_with_its_field(daemon, amount):
    run = daemon.client.run_start(max_cost=1)["run"]
    request = f'{{"op":"run.charge","run":"{run}","cost": {amount}}}\n'
    reply = daemon.connect().ask(request.encode())
    assert (reply["code"], reply["message"][:23]) == ("bad_request", "`cost` must be a number")


def test_spend_for_a_run_that_is_not_open_is_refused_and_can_be_sent_again(daemon):
    daemon.client.run_start(name="nightly", max_cost=5)
    with pytest.raises(RequestError, match="nitely"):
        daemon.client.record("s", "m", 1000, run="nitely", spend={"usd": 2})
    assert (
        daemon.client.record("s", "m", 1000, run="nightly", spend={"usd": 2})["spend"]["usd"] == 2
    )
    assert daemon.client.run_charge("nightly")["counters"]["cost"] == 2
