"""The file of prices spares a daemon the catalogue, and never changes a price."""

import json
from pathlib import Path

import pytest

from tests.rig.transcripts import append, call


def test_a_first_daemon_prices_any_model_without_loading_the_catalogue(home):
    del home.env["XDG_CACHE_HOME"]
    append(home.projects / "p/s.jsonl", call(20_000, "us.anthropic.claude-opus-4-8"), call(9, "x"))
    home.serve()
    spend = home.session("s")["spend"]
    assert (spend["usd"] > 0, spend["unpriced"] > 0) == (True, True)
    assert "pydantic" not in Path(f"/proc/{home.daemon.pid}/maps").read_text()


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:1000],
        lambda text: text.replace("[3.0,", "[0.0,"),
        lambda text: '{"made_from": [null, null], "listings": {}, "has_common": true}',
    ],
    ids=["cut", "changed", "of the last release"],
)
def test_a_damaged_file_is_made_again(home, looked_up_prices, damage):
    whole = Path(looked_up_prices, "hydrad/prices.json").read_text()
    del home.env["XDG_CACHE_HOME"]
    cache = append(home.path / ".cache/hydrad/prices.json", damage(whole).encode())
    transcript = append(home.path / "s.jsonl", call(20_000, "claude-sonnet-4-6"))
    last = home.run("hydrad", "replay", "--json", transcript).stdout.splitlines()[-1]
    assert json.loads(last)["spend"]["usd"] > 0.005
    assert cache.read_text() == whole
