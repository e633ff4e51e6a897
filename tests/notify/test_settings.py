"""The setting `notify`, and its mistakes."""

import pytest

from hydrad.agents.configuration import read_settings
from hydrad.config.notify import read_notify
from hydrad.errors import ConfigError
from tests.rig.home import put
from tests.rig.receivers import SECRET

URL = f"json://127.0.0.1:1/{SECRET}"
BUDGETS = "budgets: [{name: daily, per: day, max_cost: 50}]\n"


def test_the_forms_that_people_write(home):
    text = f"Notify:\n- Desktop\n- {{To: '{URL}', when: 'Waiting, budget', after: 2 min}}\n"
    entries = read_notify(put(home.settings, text))
    assert [(x.to, x.when, x.after) for x in entries] == [
        ("desktop", None, 30),
        (URL, {"waiting", "budget"}, 120),
    ]
    assert SECRET not in repr(entries)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize(
    ("entry", "said"),
    [
        (f"to: {SECRET}", "entry 2: `to`"),
        (f"to: json://127.0.0.1:1/a, {URL}", "entry 2: `to`: give each URL an entry"),
        (f"{{'{URL}'}}", "entry 2: unknown field"),
        (f"{{to: desktop, when: '{URL}'}}", "entry 2: `when`: unknown value"),
        ("{to: desktop, when: [wating]}", "did you mean `waiting`"),
        (f"{{to: desktop, after: '{URL}'}}", "entry 2: `after`"),
        (f"{{to: {URL}?a=[b}}", "line 3: `notify` is not valid YAML"),
        (f"to: *{SECRET}", "line 3: `notify` is not valid YAML"),
        (f"to: !{SECRET} x", "line 3: `notify` is not valid YAML"),
        (f'to: "{URL}', "`notify` is not valid YAML"),
    ],
)
def test_a_mistake_has_its_place_no_secret_and_leaves_budgets_on(home, entry, said, encoding):
    put(home.settings, f"notify:\n  - to: desktop\n  - {entry}\n{BUDGETS}".encode(encoding))
    with pytest.raises(ConfigError, match=said) as refusal:
        read_notify(home.settings)
    assert SECRET not in str(refusal.value)
    assert [budget.name for budget in read_settings().budgets] == ["daily"]


def test_budgets_that_are_indented_by_mistake_are_not_lost_with_notify(home):
    put(home.settings, f"notify:\n  - to: desktop\n {BUDGETS}")
    assert read_settings().budgets


def test_a_url_that_has_strayed_is_not_shown(home):
    put(home.settings, f"notify:\n{URL}: 1\n")
    with pytest.raises(ConfigError, match="unknown setting 'a URL'"):
        read_settings()


@pytest.mark.parametrize(
    "above",
    [
        "idle_timeout: 1h",
        "default_window: 200k",
        "timezone: UTC",
        "log_level: info",
        "roots:\n  codex:\n  - /a",
        "budgets:\n- name: a\n  per: day\n  max_cost: 5",
        "budgets:\n- name: a\n  per: day\n  max_quota: 80%",
        "budgets:\n- name: a\n  per: session\n  stop_at: 80%",
        "budgets:\n- name: a\n  max_cost: 5\n  per: day",
        "models:\n- id: a\n  context_window: 128k",
    ],
)
def test_no_url_is_shown_when_the_line_notify_is_lost(home, above):
    indent = "  " if "roots" in above else "    "
    put(home.settings, f"{above}\n{indent}- json://127.0.0.1:1/a/long/path/{SECRET}\n")
    with pytest.raises(ConfigError, match="URL") as refusal:
        read_settings()
    assert SECRET not in str(refusal.value)


def test_a_misspelt_setting_is_named(home):
    put(home.settings, "notfy: [desktop]")
    assert "did you mean `notify`?" in home.run("hydrad", "notify", "--test").stderr


def test_the_daemon_names_a_mistake_and_keeps_no_url(home):
    put(home.settings, f"{BUDGETS}notify:\n  - {{to: '{URL}', after: soon}}\n")
    home.serve()
    status = home.client.status()
    assert (len(status["budgets"]), status["health"]["problem_codes"]) == (1, ["notify"])
    doctor = home.run("hydrad", "doctor").stdout
    assert "entry 1: `after`" in doctor
    assert SECRET not in f"{status}{doctor}{home.diagnostics()}"
    assert SECRET not in (copy := home.state / "last-good-config.yaml").read_text()
    assert read_settings(copy).budgets == read_settings().budgets


@pytest.mark.parametrize("start", ["nosuch://", "json://127.0.0.1:99999/"])
def test_a_url_that_apprise_refuses_is_named_by_its_place(home, start):
    put(home.settings, {"notify": ["desktop", start + SECRET]})
    done = home.run("hydrad", "notify")
    assert done.returncode == 1
    assert f"{home.settings}: `notify`, entry 2: `to`" in done.stderr
    assert SECRET not in done.stdout + done.stderr
