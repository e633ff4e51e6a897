"""`hydrad run` on real clients whose window or compaction point is not the default."""

import shlex

import pytest

from tests.rig.api import Step
from tests.rig.clients import bash, claude, own_etc
from tests.rig.home import eventually, put
from tests.rig.replay import pick, replay_file

STOP_AT = "hydrad", "run", "--stop-at", "warning", "--"
OPUS, HAIKU = "claude-opus-4-8", "claude-haiku-4-5"
LIMIT = "model_auto_compact_token_limit=110000"
AFTER_PREFIX = "-c", LIMIT, "-c", 'model_auto_compact_token_limit_scope="body_after_prefix"'
CODEX = "codex", "exec", "--skip-git-repo-check", "--dangerously-bypass-hook-trust"


def climb(tool, last):
    return [Step([tool], used) for used in range(20_000, last, 10_000)]


def marking(*events):
    handler = {"type": "command", "command": "echo x >> marks"}
    return {"hooks": {event: [{"hooks": [handler]}] for event in events}}


@pytest.mark.parametrize(("point", "why"), [("warning", "stops at"), ("70%", "compacts before")])
def test_claude_code_is_stopped_before_it_compacts_early(real_claude, point, why):
    real_claude.api.script(main=climb(bash(), 150_000))
    early = {"CLAUDE_AUTOCOMPACT_PCT_OVERRIDE": "50"}
    done = real_claude.run("hydrad", "run", "--stop-at", point, *claude(), env=early)
    assert (done.returncode, real_claude.tools_run() > 3, why in done.stderr) == (122, True, True)
    [transcript] = real_claude.home.projects.glob("*/*.jsonl")
    assert "compact_boundary" not in transcript.read_text()


@pytest.mark.parametrize(
    ("flags", "point"),
    [(("-c", LIMIT), 110_000), (("--profile", "early"), 110_000), (AFTER_PREFIX, 130_000)],
    ids=["flag", "profile", "scope"],
)
def test_codex_is_stopped_before_it_compacts_early(real_codex, flags, point):
    home = real_codex.home
    put(home.path / ".codex/early.config.toml", LIMIT)
    real_codex.api.script(main=climb(("exec_command", {"cmd": "sleep 0.1"}), 200_000))
    done = real_codex.run(*STOP_AT, *CODEX, *flags, "RUN:main")
    assert (done.returncode, len(real_codex.api.requests) > 3) == (122, True), done.stderr
    assert home.events("ended")[-1]["compacts_at"] == pytest.approx(point, abs=200)
    [rollout] = home.path.glob(".codex/sessions/**/*.jsonl")
    assert '"compacted"' not in rollout.read_text()


@pytest.mark.parametrize(
    ("beside", "window", "resumed"),
    [({"madeUp": 1}, 150_000, False), ({"spinnerTipsEnabled": "no"}, 400_000, True)],
)
def test_a_run_takes_the_clients_word_and_runs_nothing_twice(real_claude, beside, window, resumed):
    """Only the client knows whether a key that hydrad does not know costs the whole file."""
    home = real_claude.home
    put(real_claude.project / ".claude/settings.json", {"autoCompactWindow": 150_000, **beside})
    command = claude(model=OPUS)
    if resumed:  # which brings its model back, with no flag to say so
        real_claude.run(*command)
        command = ["claude", "-p", "RUN:main", "--continue", "--allowedTools", "Bash"]
    put(home.claude_settings, marking("SessionStart"))
    put(home.path / "etc/claude-code/managed-settings.json", marking("SessionEnd"))
    real_claude.api.script(main=[Step([bash("true")]), Step([bash("true")]), Step(used=21_000)])
    done = real_claude.run(*own_etc(home), *STOP_AT, *command)
    assert (done.returncode, real_claude.tools_run()) == (0, 2), done.stderr
    assert pick(home.events("ended")[-1], "window", "window_source") == (window, "client")
    assert (len(list(home.projects.glob("*/*.jsonl"))), real_claude.left_running()) == (1, [])


@pytest.mark.parametrize(("policy", "status"), [({}, 0), ({"allowManagedHooksOnly": True}, 125)])
def test_asking_for_a_servers_policy_runs_no_hook(real_claude, policy, status):
    home = real_claude.home
    put(home.path / ".claude/remote-settings.json", {"cleanupPeriodDays": 30})
    managed = marking("SessionStart", "SessionEnd") | policy
    put(home.path / "etc/claude-code/managed-settings.json", managed)
    done = real_claude.run(*own_etc(home), "hydrad", "run", "--max-calls", 3, "--", *claude())
    assert (done.returncode, real_claude.tools_run()) == (status, 0 if status else 2), done.stderr


def test_an_agent_that_a_script_starts_is_asked_too(real_claude):
    rejected = {"autoCompactWindow": 150_000, "spinnerTipsEnabled": "no"}
    put(real_claude.project / ".claude/settings.json", rejected)
    real_claude.api.script(main=[Step([bash()], 20_000), Step([bash()], 140_000), Step()])
    done = real_claude.run(*STOP_AT, "sh", "-c", f"{shlex.join(claude(model=OPUS))}; true")
    assert (done.returncode, real_claude.tools_run()) == (0, 2), done.stderr
    assert real_claude.home.events("ended")[-1]["window"] == 400_000


@pytest.mark.parametrize(
    ("flags", "env"),
    [(["--autocompact", "250k"], {}), ([], {"CLAUDE_CODE_AUTO_COMPACT_WINDOW": "250000"})],
)
def test_with_no_hooks_a_flag_or_a_variable_is_seen_all_the_same(real_claude, daemon, flags, env):
    real_claude.api.script(main=[Step([bash("until [ -e go ]; do sleep 0.1; done")])])
    with real_claude.spawn(*claude("RUN:main", *flags, model=OPUS), env=env):
        try:
            eventually(
                lambda: [x["window"] for x in daemon.client.status()["sessions"]] == [250_000],
                timeout=30,
            )
        finally:
            put(real_claude.project / "go", "")


def test_with_its_hooks_installed_codexs_flags_count_outside_a_run(real_codex, daemon):
    real_codex.run("hydrad", "install", "--no-service", "--agent", "codex")
    real_codex.api.script(main=[Step([("exec_command", {"cmd": "true"})])])
    real_codex.run(*CODEX, "-c", LIMIT, "RUN:main")
    assert eventually(lambda: daemon.events("ended"))[-1]["compacts_at"] == 110_000


@pytest.mark.parametrize("by", ["skill", "fallback"])
def test_with_no_hooks_a_model_for_one_turn_moves_nothing(real_claude, by):
    skill = f"---\ndescription: quick\nmodel: {HAIKU}\n---\nRUN:main"
    put(real_claude.project / ".claude/skills/quick/SKILL.md", skill)
    busy = Step(status=529, error={"type": "overloaded_error"}, headers={"retry-after": 0})
    turn = [busy] * 3 * (by == "fallback") + [Step([bash()], 131_000), Step(used=132_000)]
    real_claude.api.script(main=[Step(used=130_000), *turn, Step(used=133_000)])
    for prompt in "RUN:main", "/quick" if by == "skill" else "RUN:main", "RUN:main":
        real_claude.run(*claude(prompt, "--continue", "--fallback-model", HAIKU, model=OPUS))
    records = replay_file(next(real_claude.home.projects.glob("*/*.jsonl")))
    assert {record["model"] for record in records} == {OPUS, HAIKU}
    assert {pick(record, "window", "mode") for record in records} == {(400_000, "normal")}


@pytest.mark.parametrize(
    ("flags", "env", "status"),
    [(["--model", "opus"], {}, 0), ([], {"ANTHROPIC_MODEL": OPUS}, 0), ([], {}, 122)],
)
def test_a_resume_is_judged_by_the_model_that_it_starts_with(real_claude, flags, env, status):
    real_claude.api.script(main=[Step(used=150_000), Step([bash()], 151_000), Step(used=152_000)])
    real_claude.run(*claude())
    again = "claude", "-p", "RUN:main", "--continue", *flags, "--allowedTools", "Bash"
    done = real_claude.run("hydrad", "run", "--stop-at", "70%", *again, env=env)
    assert done.returncode == status, done.stderr
