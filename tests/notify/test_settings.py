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


def test_a_url_that_apprise_refuses_is_named_by_its_place(home):
    put(home.settings, {"notify": ["desktop", f"nosuch://{SECRET}"]})
    done = home.run("hydrad", "notify")
    assert done.returncode == 1
    assert f"{home.settings}: `notify`, entry 2: `to`" in done.stderr
    assert SECRET not in done.stdout + done.stderr
