import pytest

from hydrad.protocol import MAX_REQUEST, encode
from hydrad.supervisor.accounts import Accounts
from tests.rig.home import eventually
from tests.rig.transcripts import append, call
from tests.supervisor.test_one_daemon import delete_state, the_daemon


def account(tokens):
    return 1e9, (tokens, tokens / 7, 0.0, 0)


def test_a_session_with_no_account_counts_from_the_start_of_the_run():
    accounts = Accounts(started_at=5)
    accounts.note({"s": account(1)}, now=6)
    accounts.note({"s": account(2)}, now=7)
    assert accounts.latest() == ({"s": account(2)}, 5)


def test_those_that_have_been_still_for_longest_are_left_out_and_not_charged_again():
    accounts, names = Accounts(started_at=0), [f"{n:01000}" for n in range(2000)]
    for now, name in enumerate(names):
        accounts.note({name: account(9)}, now)
    accounts.note({names[0]: account(10), names[1]: account(9)}, now=10_000)
    sent, counts_from = accounts.latest()
    assert set(names) - set(sent) == set(names[1 : counts_from + 1]) != set()
    assert len(encode(sent)) < MAX_REQUEST


@pytest.mark.parametrize("first_hook", ["PreToolUse", "SessionStart"])
def test_responses_that_a_lost_daemon_never_read_are_charged_once(home, agent, first_hook):
    main, helper = home.projects / "p/s.jsonl", home.projects / "p/s/subagents/agent-a.jsonl"
    append(main, call(90_000, at=1e9))  # its past
    told = f'{{"session_id":"s","transcript_path":"{main}","hook_event_name":"%s"}}'
    hook = f"hook() {{ printf '{told}' $1 | hydrad-hook --agent claude-code --via run; }}"
    agent.start_and_pause(
        f"{hook}; hook SessionStart; pause; hook {first_hook}", "--max-tokens", "1M"
    )
    append(main, call(1000))
    append(helper, call(2000, isSidechain=True))
    eventually(lambda: home.client.status()["runs"][0]["counters"]["tokens"] == 3040)
    (daemon := the_daemon(home)).suspend()
    append(main, call(4000), call(8000))
    append(helper, call(16_000, isSidechain=True), call(32_000, isSidechain=True))
    delete_state(home)
    daemon.kill()
    assert agent.finish()[0] == 0, agent.said
    assert agent.report["counters"]["tokens"] == 63_120
