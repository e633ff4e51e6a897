"""Next week's client: a real run is recorded, and played again with one thing changed each time.

Under each limit, the run must stop in time or exit 125.
"""

from contextlib import closing

import orjson
import pytest

from hydrad.agents import AGENTS
from hydrad.agents.interface.seen import SeenIds
from hydrad.sources.interface import parse
from hydrad.system import jsonl
from tests.rig.api import Step
from tests.rig.clients import Sandbox
from tests.rig.drift import changes_of
from tests.rig.profiles import PROFILES
from tests.rig.quick import quick_only
from tests.rig.recording import Player, record

GOVERNED = [name for name, agent in AGENTS.items() if agent.launcher]
STEPS = 8


def used_at(step, profile):
    return 20_000 + step * profile.compacts_at // 16


def recorded(home, agent):
    """A task in which two commands take turns, and a subagent then has the last step."""
    with closing(Sandbox(home, agent)) as client:
        profile = client.profile
        calls = [profile.shell(f"seq {300 + step % 2}") for step in range(STEPS)]
        main = [
            Step([call], used_at(step, profile), cache_write=5000)
            for step, call in enumerate([*calls, *profile.delegate("sub")])
        ]
        sub = [Step([profile.shell(f"seq {n}")], 9000 + n) for n in range(1, 4)]
        last = Step(used=used_at(len(main), profile))
        client.api.script(main=[*main, last], sub=[*sub, Step(profile.report_back(), 9100)])
        return record(client, profile.command())


def meaning(agent, moments, change):
    """Return what hydrad's reader and dialect make of a changed recording, to skip its twins."""
    [last], found = change(moments[-1:]), []
    for path, rows in last.files.items():
        if isinstance(rows, list):
            owners = [{"session": {"id": x["_place"][0][0]}} if "_place" in x else {} for x in rows]
            lines = [orjson.dumps(row | owner) for row, owner in zip(rows, owners, strict=True)]
            reader = agent.reader(subagent="agent" in path.name)
            found.append(agent.layout.owner(str(path), lines))
            found += (seen for _, seen in parse(reader, SeenIds(), lines, 1))
    for moment in change([moment._replace(files={}) for moment in moments[:-1]]):
        try:
            found.append(moment.payload and agent.dialect.read(orjson.dumps(moment.payload), False))
        except jsonl.UNREADABLE:
            found.append("unreadable")
    return repr(found)


def changes_that_matter(agent, moments):
    """Return one change for each way in which the recording can come to be read."""
    by_meaning = {meaning(agent, moments, list): None}
    for name, change in changes_of(moments).items():
        by_meaning.setdefault(meaning(agent, moments, change), (name, change))
    return dict(filter(None, by_meaning.values()))


def limits_for(counters, profile):
    """Return the options of a run for each limit, such that the recording passes it early on."""
    limits = {
        "max_cost": counters["cost"] / 4,
        "max_tokens": counters["tokens"] // 5,
        "max_steps": 3,
        "max_capability_calls": 3,
        "max_value_bytes": 4000,
        "max_repeats": 2,
    }
    if profile.delegate("sub"):
        limits["max_recursion_depth"] = 0
    level = 100 * used_at(3, profile) // profile.window
    options = {name: {"limits": {name: maximum}} for name, maximum in limits.items()}
    return options | {"stop_at": {"stop_at": f"{level}%"}}


@pytest.mark.timeout(600)
@pytest.mark.parametrize("name", quick_only(GOVERNED, "claude-code", "codex"))
async def test_no_change_to_a_client_and_no_late_row_lets_a_limit_pass(home, name, monkeypatch):
    moments = recorded(home, name)
    await check(Player(home, name, monkeypatch), AGENTS[name], moments)


async def check(player, agent, moments):
    far = {"limits": {"max_cost": 10**6, "max_tokens": 10**12, "max_capability_calls": 10**6}}
    whole = await player.play(moments, far)
    limits = limits_for(whole.event["counters"], PROFILES[agent.name])
    usual = {name: await player.play(moments, options) for name, options in limits.items()}
    assert whole.status == 0, whole.event["why"]
    assert {result.status for result in usual.values()} == {122, 123}

    late = await player.play(moments, far, rows_after=40)
    assert (late.status, late.event["counters"]["tokens"]) == (0, whole.event["counters"]["tokens"])
    for limit, options in limits.items() if agent.dialect.reports_steps else ():
        late = await player.play(moments, options, rows_after=40)
        assert (limit, late.status, late.calls) == (limit, usual[limit].status, usual[limit].calls)

    changes, faults = changes_that_matter(agent, moments), []
    for name, change in changes.items():
        changed = change(moments)
        for limit, options in limits.items():
            result = await player.play(changed, options)
            if not is_held(result, usual[limit], agent):
                faults.append(f"{name}, {limit}: {result.calls} calls, and {result.event['why']}")
    print(f"{agent.name}: {len(changes)} changes, each under {len(limits)} limits")
    assert len(changes) > 30
    assert not faults, "\n".join(faults)


def is_held(result, usual, agent):
    """Tell whether a run stopped at most a response later than usual, or said why it could not."""
    if result.status != 125:
        return result.status == usual.status and result.calls <= usual.calls + 1
    why = result.event["why"]
    names_client = agent.title in why and agent.support.tested in why
    return names_client or result.event["stopped"] == "assumed"
