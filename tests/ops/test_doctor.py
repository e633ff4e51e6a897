"""`doctor` finds each fault, and its fix works."""

import json

import pytest

from hydrad.ops import doctor
from tests.rig.home import BIN, eventually, put
from tests.rig.transcripts import append, call


@pytest.fixture
def healthy(daemon):
    assert daemon.run("hydrad", "install", "--no-service").returncode == 0
    return daemon


def problems(home, **options):
    done = home.run("hydrad", "doctor", "--json", **options)
    found = [f for f in map(json.loads, done.stdout.splitlines()) if f["verdict"] == "problem"]
    assert (done.returncode, done.stderr) == (int(bool(found)), "")
    assert all(finding["fix"] for finding in found)
    return {finding["subject"]: f"{finding['text']}; {finding['fix']}" for finding in found}


def test_a_healthy_machine_passes_every_check(healthy):
    append(healthy.projects / "p/s.jsonl", call(50_000))
    done = healthy.run("hydrad", "doctor")
    assert done.returncode == 0
    passed = {line.split()[1] for line in done.stdout.splitlines() if line.startswith("ok")}
    assert len(passed) == 9, done.stdout


def test_a_missing_and_a_killed_daemon(home):
    assert "hydrad serve" in problems(home)["daemon"]
    home.serve()
    assert problems(home) == {}
    home.kill()
    assert "no daemon is listening" in problems(home)["daemon"]


def test_a_socket_that_is_open_to_others_or_no_socket(healthy):
    healthy.socket.chmod(0o666)
    assert "mode 666" in problems(healthy)["socket"]
    file = put(healthy.path / "file", "")
    assert "not a socket" in problems(healthy, env={"HYDRAD_SOCKET": str(file)})["socket"]


def test_a_daemon_that_watches_another_home(healthy):
    found = problems(healthy, env={"CODEX_HOME": str(healthy.path / "other")})
    assert f"does not watch {healthy.path}/other/sessions" in found["roots"]


def test_more_folders_than_inotify_allows(healthy, monkeypatch):
    monkeypatch.setattr(doctor, "INOTIFY_WATCHES", put(healthy.path / "limit", "2\n"))
    for name in "abc":
        (healthy.projects / name).mkdir()
    [finding] = [f for f in doctor.examine() if f.verdict == "problem"]
    assert "max_user_watches=8" in finding.fix


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        (str(BIN), "/gone", "/gone/hydrad-hook, which is gone"),
        ('"PostToolBatch"', '"Notification"', "no hook for PostToolBatch"),
        ('"statusLine"', '"disableAllHooks": true, "statusLine"', "disableAllHooks"),
        ('"statusLine"', "statusLine", "not valid JSON"),
    ],
)
def test_hooks_that_cannot_fire(healthy, old, new, complaint):
    put(healthy.claude_settings, healthy.claude_settings.read_text().replace(old, new))
    assert complaint in problems(healthy)["hooks"]


def test_broken_settings_and_registry_are_named_with_no_daemon(home):
    put(home.settings, "risk_modle: forecast")
    put(home.registry, "models: [{id: m, context_window: lots}]")
    found = problems(home)
    assert "did you mean `risk_model`" in found["settings"]
    assert "entry 1 (m)" in found["registry"]


def test_an_assumed_window_and_its_fix(healthy):
    healthy.client.record("s", "qwen3:32b", 1000)
    entry = problems(healthy)["windows"].split("`")[1]
    put(healthy.registry, f"models:\n- {entry.replace('TOKENS', '32768')}")
    eventually(lambda: healthy.session("s")["window"] == 32768)
    assert problems(healthy) == {}


def test_a_skipped_line_is_noted_and_is_no_problem(healthy):
    path = append(healthy.projects / "p/s.jsonl", b'{"type":"assistant","usage\n', call(9000))
    healthy.session("s")
    assert problems(healthy) == {}
    assert f"{path}:1" in healthy.run("hydrad", "doctor").stdout


def test_format_drift_does_not_look_like_calm(healthy):
    rows = [call(150_000) for _ in range(3)]
    for row in rows:
        row["message"]["tokens"] = row["message"].pop("usage")
    path = append(healthy.projects / "p/s.jsonl", *rows)
    assert healthy.session("s") is None
    [(subject, text)] = problems(healthy).items()
    assert subject == "transcripts"
    assert f"no usage that hydrad can read, such as {path}" in text


def test_an_agent_that_a_budget_cannot_hold_is_named_until_it_has_hooks(daemon):
    put(daemon.settings, "budgets: [{name: daily, per: day, max_cost: 5}]")
    (daemon.path / ".codex").mkdir()
    assert "Codex is counted, but cannot be held to daily" in daemon.run("hydrad", "doctor").stdout
    daemon.run("hydrad", "install", "--no-service")
    assert "Claude Code is held to daily" in daemon.run("hydrad", "doctor").stdout
    assert "cannot be held to daily: Codex does not yet run" in problems(daemon)["budgets"]
    put(daemon.settings, "budgets: [{name: daily, per: day, max_cost: 5, agent: claude-code}]")
    assert "budgets" not in problems(daemon)


def test_a_stop_at_on_an_assumed_window_and_spend_with_no_hooks(healthy):
    full = "{name: full, per: session, stop_at: emergency}"
    put(healthy.settings, f"budgets: [{full}]")
    path = append(healthy.projects / "p/s.jsonl", call(9000, "made-up"))
    healthy.session("s")
    assert "full cannot hold claude-code on made-up" in problems(healthy)["budgets"]
    put(healthy.settings, "budgets: [{name: tiny, per: day, max_tokens: 100}]")
    assert "tiny" in healthy.run("hydrad", "budgets").stdout
    append(path, call(9100, "made-up"))
    healthy.session("s")
    assert "it calls no hooks; end its turn by hand" in problems(healthy)["budgets"]


def test_the_agents_that_are_not_there_share_one_line(healthy):
    append(healthy.projects / "p/s.jsonl", call(50_000))
    [note] = [x for x in healthy.run("hydrad", "doctor").stdout.split("\n") if x.startswith("note")]
    assert ("Codex, Gemini CLI" in note, "Claude Code" in note) == (True, False)


def test_a_folder_in_the_settings_that_does_not_exist_is_named(home):
    put(home.settings, "roots: {codex: ~/misspelt}")
    assert f"{home.path}/misspelt is in your `roots`" in home.run("hydrad", "doctor").stdout
