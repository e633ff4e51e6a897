"""The setting `budgets`, as people type it."""

import pytest

from hydrad.agents import configuration
from hydrad.errors import ConfigError
from tests.rig.home import put


def read(home, *entries):
    put(home.settings, "budgets:\n" + "".join(f"  - {entry}\n" for entry in entries))
    return configuration.read_settings().budgets


def test_limits_take_their_units_and_keys_any_spelling(home):
    [budget] = read(
        home,
        "{Name: 2027, per: Session, max-cost: $10.50, max_tokens: 20M, stop_at: 70%, "
        "project: ~/acme/, agent: claude_code, action: warn, advise: yes}",
    )
    assert (budget.name, budget.per, budget.agent) == ("2027", "session", "claude-code")
    assert budget.limits == {"max_cost": 10.5, "max_tokens": 20_000_000}
    assert (budget.project, budget.stop_at) == (f"{home.path}/acme", "70%")
    assert (budget.action, budget.advise) == ("warn", True)


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ("{name: b, per: day, max_cots: 5}", "'max_cots'; did you mean `max_cost`"),
        ("{name: b, per: daily, max_cost: 5}", "`per`: unknown value 'daily'; did you mean `day`"),
        ("{name: b, max_cost: 5}", "`per` is missing"),
        ("{per: day, max_cost: 5}", "`name` is missing"),
        ("{name: b, per: day}", "no limit; add one"),
        ("{name: b, per: day, max_cost: }", "`max_cost` is empty"),
        ("{name: b, per: day, max_cost: -5}", "`max_cost`: '-5' is not an amount"),
        ("{name: b, per: day, max_cost: .nan}", "`max_cost`: '.nan' is not an amount"),
        ("{name: b, per: day, max_cost: 1,000}", "`max_cost`: within braces, a comma"),
        ("{name: b, per: day, max_repeats: 5}", "`max_repeats` needs `per: session`"),
        ("{name: b, per: day, max_cost: 5, project: acme}", "`project`: give a folder's path"),
        ("{name: b, per: day, max_cost: 5, agent: claude}", "did you mean `claude-code`"),
        ("{name: b, per: day, max_cost: 5, action: off}", "`action`: unknown value"),
        ("{name: b, per: session, stop_at: 0.7}", "`stop_at`: '0.7' is not a level"),
        ("{name: b, per: session, max_repeats: 0}", "`max_repeats`: give 2 or more"),
        ("{name: a, per: week, max_cost: 5}", "an earlier entry is called 'a'"),
        ("daily", "write it as in"),
    ],
)
def test_a_mistake_is_refused_with_the_entry_the_field_and_the_fix(home, entry, said):
    with pytest.raises(ConfigError, match="`budgets`, entry 2") as refused:
        read(home, "{name: a, per: day, max_cost: 5}", entry)
    assert said in str(refused.value)
