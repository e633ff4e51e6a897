"""`metrics`, scraped over HTTP and checked by promtool."""

import re
import time
from urllib.request import ProxyHandler, build_opener

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.rig.activity import usage_limit
from tests.rig.clients import program
from tests.rig.commands import Running
from tests.rig.home import ROOT, eventually, put
from tests.rig.transcripts import SONNET, append, call

RULES = ROOT / "docs/alerts.yml"


class Exporter:
    def __init__(self, home, *options):
        running = Running(home, "hydrad", "metrics", "--listen", "127.0.0.1:0", *options)
        self.url = re.search(r"http://\S+", running.says("/metrics"))[0]

    def text(self):
        with build_opener(ProxyHandler({})).open(self.url, timeout=20) as reply:
            return reply.read().decode()

    def values(self, name, **labels):
        samples = (
            s for family in text_string_to_metric_families(self.text()) for s in family.samples
        )
        wanted = (s for s in samples if s.name == f"hydrad_{name}")
        return [s.value for s in wanted if labels.items() <= s.labels.items()]


def test_sessions_budgets_and_transitions_pass_promtool(daemon):
    exporter, name = Exporter(daemon), 'a"b\\c} 1'
    eventually(lambda: exporter.values("subscribers") == [1])
    put(daemon.hydra_state, {"claude_pct": 66})
    for used in 20_000, 170_000:
        daemon.client.record(name, SONNET, used)
    run = daemon.client.run_start(max_steps=10, max_capability_calls=0)["run"]
    daemon.client.run_charge(run, steps=4, capability_calls=1)
    eventually(lambda: exporter.values("limits_exceeded_total", limit="capability_calls") == [1])
    assert exporter.values("transitions_total", to="emergency", reason="level") == [1]
    assert exporter.values("session_context_ratio") == [0.85, 0.66]
    assert exporter.values("session_mode", session=name, model=SONNET) == [5]
    assert exporter.values("session_risk_ratio", session=name) == [1]
    assert exporter.values("session_used_tokens") == [170_000]
    assert exporter.values("run_spent", run=run, limit="steps") == [4]
    assert exporter.values("run_spent_ratio", run=run) == [0.4, 1]
    text = exporter.text()
    done = daemon.run(program("promtool"), "check", "metrics", input=text)
    assert done.returncode == 0, done.stderr
    for metric in re.findall(r"hydrad_\w+", RULES.read_text()):
        assert f"# TYPE {metric} " in text


def test_activity_and_quota_have_series(daemon):
    exporter, resets_at = Exporter(daemon), int(time.time()) + 600
    eventually(lambda: exporter.values("subscribers") == [1])
    append(daemon.projects / "p/s.jsonl", call(20_000), usage_limit(resets_at))
    eventually(lambda: exporter.values("activity_changes_total", to="limited") == [1])
    assert exporter.values("session_activity", session="s", activity="limited") == [1]
    assert exporter.values("sessions_by_activity", activity="limited") == [1]
    assert exporter.values("quota_used_ratio", agent="claude-code", window="five_hour") == [1]
    assert exporter.values("quota_reset_timestamp_seconds") == [resets_at]


def test_control_characters_in_labels_are_spelt_out(daemon):
    exporter = Exporter(daemon)
    for name in "a\x1b[2J", "a\x9b[2J", "a\\x9b[2J":
        daemon.client.request("record", session=name, model="m\r\u202e", used=1000, cwd="/p\x07")
    text = exporter.text()
    assert text.replace("\n", "").isprintable()
    for shown in r"a\x1b[2J", r"a\x9b[2J":
        assert exporter.values("session_used_tokens", session=shown, model=r"m\r\u202e") == [1000]


def test_series_are_bounded_and_go_with_their_run(daemon):
    exporter = Exporter(daemon, "--max-sessions", "2")
    for pct in range(1, 11):
        daemon.client.record(f"s{pct}", SONNET, pct * 2000)
    runs = [daemon.client.run_start(max_steps=5)["run"] for _ in range(3)]
    assert exporter.values("session_context_ratio") == [0.1, 0.09]
    assert exporter.values("sessions", mode="normal") == [10]
    assert len(exporter.values("run_spent_ratio")) == 2
    for run in runs:
        daemon.client.run_end(run)
    assert "run-" not in exporter.text()


def test_a_daemon_that_is_down_shows_no_stale_figures(home):
    exporter = Exporter(home)
    assert exporter.values("up") == [0]
    home.serve()
    home.client.record("s", SONNET, 1000)
    assert (exporter.values("up"), exporter.values("session_mode")) == ([1], [0])
    home.kill()
    assert (exporter.values("up"), exporter.values("session_mode")) == ([0], [])


def test_each_alert_fires_when_it_should(home):
    series = {
        "hydrad_up": "0x10",
        'hydrad_up{instance="gone"}': "1 stale",
        "hydrad_problems": "1x10",
        'hydrad_session_mode{session="full"}': "4x10",
        'hydrad_session_mode{session="calm"}': "3x10",
        'hydrad_session_mode{session="guess"}': "5x10",
        'hydrad_session_window_assumed{session="guess"}': "1x10",
        'hydrad_run_spent_ratio{limit="steps"}': "0.9x10",
        'hydrad_run_spent_ratio{limit="recursion_depth"}': "0.9x10",
        'hydrad_limits_exceeded_total{limit="steps"}': "0 0 1x8",
        'hydrad_session_activity{activity="waiting"}': "1x10",
        'hydrad_session_activity{activity="looping"}': "1x10",
        'hydrad_session_activity{activity="working"}': "1x10",
        'hydrad_sessions_ended_total{reason="died"}': "0 0 1x8",
        "hydrad_quota_used_ratio": "0.95x10",
        "hydrad_quota_runs_out_timestamp_seconds": "1500x10",
        'hydrad_quota_runs_out_timestamp_seconds{window="seven_day"}': "90000x10",
        'hydrad_budget_state{budget="calm"}': "0x10",
        'hydrad_budget_state{budget="near"}': "1x10",
        'hydrad_budget_state{budget="over"}': "2x10",
    }
    alerts = [rule["alert"] for rule in yaml.safe_load(RULES.read_text())["groups"][0]["rules"]]
    check = {
        "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
        "eval_time": "8m",
        "exp_samples": [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in alerts],
    }
    inputs = [{"series": name, "values": values} for name, values in series.items()]
    test = {"interval": "1m", "input_series": inputs, "promql_expr_test": [check]}
    absent = [{"labels": '{alertname="HydradExporterAbsent"}', "value": 1}]
    never_up = {"interval": "1m", "promql_expr_test": [check | {"exp_samples": absent}]}
    file = put(home.path / "test.yml", {"rule_files": [str(RULES)], "tests": [test, never_up]})
    done = home.run(program("promtool"), "test", "rules", file)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_port_in_use_is_a_clear_error(home):
    done = home.run("hydrad", "metrics", "--listen", Exporter(home).url.split("/")[2])
    assert done.returncode == 1
    assert "Address already in use; change --listen" in done.stderr


@pytest.mark.parametrize("address", ["localhost", "127.0.0.1:70000", "::1:80", "\udcff:80"])
def test_a_bad_address_is_a_clear_error(home, address):
    done = home.run("hydrad", "metrics", "--listen", address)
    assert done.returncode == 2
    assert "write it like 127.0.0.1:9477" in done.stderr


def test_spend_has_series_in_which_no_unpriced_token_is_free(daemon):
    exporter, run = Exporter(daemon), daemon.client.run_start(max_cost=3)["run"]
    daemon.client.record("s", SONNET, 1000, run=run, spend={"output": 100_000})
    daemon.client.record("s", "nobody-prices-this", 1000, spend={"input": 7})
    eventually(lambda: exporter.values("session_spent_tokens") == [100_007])
    assert exporter.values("session_spent_dollars") == [1.5]
    assert exporter.values("session_unpriced_tokens") == [7]
    assert exporter.values("run_spent", limit="cost")[0] > 1.5


def test_all_spend_has_series_by_agent_and_project(daemon):
    exporter, odd = Exporter(daemon, "--max-sessions", "2"), '/a"} 1\n'
    append(daemon.projects / "p/old.jsonl", call(20_000, "made-up", at=10**9))
    for folder, usd in (odd, 4), ("/b", 3), ("/c", 2), ("/d", 1):
        daemon.client.record(folder, "m", 1, cwd=folder, spend={"input": 10, "usd": usd})
    assert exporter.values("spent_dollars", agent="external") == [4, 3, 3]
    assert exporter.values("spent_dollars", project=odd.replace("\n", "\\n")) == [4]
    assert exporter.values("responses", agent="external", project="other") == [2]
    assert exporter.values("unpriced_tokens", agent="claude-code") == [20_020]


def test_standing_budgets_have_series_under_any_name(home):
    name = 'a"} 1 \\'
    day = {"name": name, "per": "day", "max_cost": 10}
    put(home.settings, {"budgets": [day, {"name": "each", "per": "session", "max_cost": 4}]})
    home.serve()
    exporter = Exporter(home, "--max-sessions", "1")
    eventually(lambda: exporter.values("subscribers") == [1])
    for session, usd in ("cheap", 3), ("dear", 5):
        home.client.record(session, "m", 1, spend={"input": 10, "usd": usd})
    eventually(lambda: exporter.values("budget_changes_total") == [0, 1, 1])
    assert exporter.values("budget_state") == [1, 2]
    assert exporter.values("budget_spent", budget=name, limit="cost") == [8]
    assert exporter.values("budget_spent_ratio", budget="each", session="dear") == [1.25]
    [renews] = exporter.values("budget_reset_timestamp_seconds")
    assert 0 < renews - time.time() <= 25 * 3600
    done = home.run(program("promtool"), "check", "metrics", input=exporter.text())
    assert done.returncode == 0, done.stderr
