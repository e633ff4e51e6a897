"""Any split of a file into writes, with restarts anywhere, ends as one replay does."""

import shutil
from contextlib import closing

import anyio
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.rig.home import FIXTURES, put, unbroken_chains
from tests.rig.in_process import InProcess
from tests.rig.replay import replay_file
from tests.rig.transcripts import append, boundary, call, lines, prompt, tool_result

MODELS = st.sampled_from(["claude-sonnet-4-6", "claude-sonnet-4-6[1m]", "made-up"])
ROWS = st.one_of(
    st.builds(call, st.integers(1, 300_000), MODELS, at=st.just(1e9), id=st.sampled_from("abc")),
    st.builds(tool_result, st.integers(0, 400_000).map("x".__mul__), at=st.just(1e9)),
    st.builds(prompt, st.text(max_size=9), at=st.just(1e9)),
    st.builds(boundary),
    st.sampled_from([b"{cut\n", b"\r\n", b"\0\0"]),
)
MADE_UP = st.lists(ROWS, max_size=15).map(
    lambda rows: lines(call(9000, at=1e9), *rows, *rows[:3], b"\n")
)
# A rollout with a `_` in its name goes on from another file, and is no session by itself.
ROLLOUTS = [path for path in FIXTURES.glob("**/rollout-*") if "_" not in path.name]
CAPTURED = st.sampled_from(
    sorted([*FIXTURES.glob("captures/[lr]*/projects/*/*.jsonl"), *ROLLOUTS])
).map(lambda path: path.read_bytes())
WRITES = st.lists(
    st.tuples(st.floats(0, 1), st.sampled_from(["on", "save", "stop", "kill"])), max_size=6
)


@settings(max_examples=60)
@given(MADE_UP | CAPTURED, WRITES)
def test_any_split_with_restarts_anywhere_ends_as_one_replay(home, data, writes):
    for folder in home.path.iterdir():
        shutil.rmtree(folder)
    put(home.settings, "idle_timeout: 36500d\nstall_after: 36500d")
    is_codex = b"session_meta" in data
    path = home.path / (
        ".codex/sessions/rollout-s.jsonl" if is_codex else ".claude/projects/s.jsonl"
    )

    async def follow():
        daemon, written = InProcess(home), 0
        await daemon.start()
        for share, then in [*sorted(writes), (1, "on")]:
            append(path, data[written : (written := int(share * len(data)))])
            await daemon.read_everything()
            if then in ("save", "stop"):
                await daemon.save()
            if then in ("stop", "kill"):
                daemon.kill()
                await daemon.start()
        with closing(daemon.daemon):
            return daemon.sessions()

    [record] = anyio.run(follow)
    assert record.items() <= replay_file(path)[-1].items()
    assert unbroken_chains(home.events()) == {record["session"]: record["mode"]}
