"""Set-ups that move a window or a compaction point, as the daemon meets them."""

import json

import pytest

from tests.rig.home import eventually, links, put
from tests.rig.replay import final, pick
from tests.rig.transcripts import append, call, codex, codex_count, codex_start, lines, prompt, row

OPUS, HAIKU = "claude-opus-4-8", "claude-haiku-4-5"
WINDOW = "window", "window_source"


def step(home, used, model):
    path = append(home.projects / "p/s.jsonl", call(used, model))
    told = {"session_id": "s", "transcript_path": str(path), "model": model}
    home.session("s")
    home.hook({**told, "hook_event_name": "PostToolBatch"})
    return home.session("s")["window"]


def test_with_hooks_alone_a_model_for_one_turn_moves_nothing(daemon):
    models = OPUS, HAIKU, HAIKU, HAIKU, OPUS
    assert {step(daemon, 160_000 + n, model) for n, model in enumerate(models)} == {400_000}
    assert [to for _, to in links(daemon.events())] == ["normal"]


def test_a_model_that_stays_on_unannounced_takes_over(daemon):
    windows = [step(daemon, 50_000 + n, x) for n, x in enumerate([OPUS, *[HAIKU] * 4, OPUS])]
    assert windows[-2:] == [200_000, 400_000]


@pytest.mark.parametrize(
    ("after", "window"),
    [
        ([call(n, HAIKU) for n in range(1, 4)], 400_000),
        ([call(n, HAIKU) for n in range(1, 5)], 200_000),
        ([call(1, HAIKU), prompt(), call(2, HAIKU)], 200_000),
        ([*(call(n, HAIKU) for n in range(1, 5)), prompt(), call(5, OPUS)], 400_000),
    ],
    ids=["three calls", "a long turn", "the next turn too", "back again"],
)
def test_a_fallback_sets_the_window_only_if_it_stays(after, window):
    fallback = row("system", subtype="model_fallback")
    assert final(call(9, OPUS), fallback, *after)["window"] == window


def test_the_window_of_a_client_in_a_container_is_only_assumed(daemon):
    append(daemon.projects / "p/s.jsonl", call(1000, OPUS))
    assert daemon.session("s")["window_source"] == "registry"
    told = {"pid": 1, "sessionId": "s", "procStart": "987654321", "pidDomain": "elsewhere"}
    put(daemon.path / ".claude/sessions/1.json", {**told, "status": "busy"})
    assert pick(daemon.session("s"), *WINDOW) == (400_000, "assumed")


@pytest.mark.parametrize(
    ("header", "built_in", "expected"),
    [
        ("name: small\nautoCompactWindow: 150000", False, (150_000, "client")),
        ("name: small\nautoCompactWindow: 900000", False, (400_000, "registry")),
        ("name: small", False, (400_000, "registry")),
        ("name: other", False, (400_000, "assumed")),
        ("name: other", True, (400_000, "registry")),
    ],
)
def test_a_subagents_definition_can_lower_its_window(daemon, header, built_in, expected):
    put(daemon.path / ".claude/agents/small.md", f"---\n{header}\n---\nautoCompactWindow: 100000")
    folder = daemon.projects / "p/s/subagents"
    put(folder / "agent-a.meta.json", {"agentType": "small", "isBuiltIn": built_in})
    append(folder / "agent-a.jsonl", call(1000, OPUS, isSidechain=True))
    assert pick(daemon.session("s/a"), *WINDOW) == expected


@pytest.mark.parametrize(("trust", "point"), [("trusted", 90_000), ("untrusted", 120_000)])
def test_codex_reads_a_projects_limit_only_if_it_trusts_the_project(daemon, trust, point):
    project, limit = daemon.path / "app", "model_auto_compact_token_limit"
    put(project / ".git/HEAD", "")
    put(project / ".codex/config.toml", f"{limit} = 90000")
    own = f'{limit} = 120000\n[projects."{project}"]\ntrust_level = "{trust}"'
    put(daemon.path / ".codex/config.toml", own)
    start = codex("session_meta", id="c", cwd=f"{project}/sub")
    append(daemon.path / ".codex/sessions/rollout-c.jsonl", start, codex_count(1000))
    assert daemon.session("c")["compacts_at"] == point
    put(daemon.path / ".codex/config.toml", "")
    eventually(lambda: daemon.session("c")["compacts_at"] == 244_800)


def test_replay_follows_a_chain_of_rewinds(home):
    def rewound(name, thread, offset):
        base = {"thread_id": thread, "end_byte_offset": offset}
        meta = lines(codex("session_meta", id="c", history_base=base))
        return append(home.path / f"2027/01/03/rollout-c_{name}.jsonl", meta), len(meta)

    kept = lines(*codex_start("c"), codex_count(40_000))
    append(home.path / "2027/01/02/rollout-c.jsonl", kept, codex_count(215_000, 255_000))
    last, _ = rewound("e", "d", rewound("d", "c", len(kept))[1])
    record = json.loads(home.run("hydrad", "replay", "--json", last).stdout.splitlines()[-1])
    assert pick(record, "used", "window") == (40_000, 258_400)


def test_a_new_model_of_a_known_family_needs_no_release():
    assert pick(final(call(1000, "gemini-9-flash")), *WINDOW) == (1_048_576, "assumed")
