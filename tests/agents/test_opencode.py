"""OpenCode's events, settings and plugin: the client's own, and each known trap."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from hydrad.agents.opencode import AGENT
from hydrad.errors import CannotGovern
from hydrad.protocol.hooks import HookKind, Identity
from tests.rig.home import FIXTURES, eventually, put
from tests.rig.opencode import Database, now, step, tool
from tests.rig.replay import pick, replay_file

CAPTURE = FIXTURES / "agents/opencode"


@pytest.fixture
def database():
    with closing(Database(Path.home())) as opened:
        yield opened


def records(database):
    return [event for event in replay_file(database.path) if event["type"] == "observation"]


@pytest.mark.parametrize("line", (CAPTURE / "expected.jsonl").read_text().splitlines())
def test_figures_equal_the_clients_own(database, line):
    theirs = json.loads(line)
    database.load((CAPTURE / "climb.jsonl").read_text().splitlines()[: theirs["lines"]])
    ours = records(database)[-1]
    assert pick(ours, "window", "compacts_at") == (theirs["window"], 168_000)
    if theirs["note"] == "after manual compact":  # it shows the size of the summary's own call
        assert (ours["source"], ours["used"] < theirs["used"] / 2) == ("estimate", True)
    else:
        assert pick(ours, "used", "pct") == pick(theirs, "used", "pct")


def test_each_step_and_summary_is_paid_for_once_at_the_clients_price(database):
    rows = (CAPTURE / "climb.jsonl").read_text().splitlines()
    database.load(rows + [row for row in rows if '"step-finish"' in row])
    parts = [json.loads(row)["data"]["part"] for row in rows if '"step-finish"' in row]
    spend = records(database)[-1]["spend"]
    assert spend["tokens"] == sum(part["tokens"]["total"] for part in parts)
    assert spend["usd"] == pytest.approx(sum(part["cost"] for part in parts))


def test_a_subagent_a_fork_an_undo_and_a_usage_limit(database):
    database.load((CAPTURE / "branches.jsonl").read_text().splitlines())
    found = records(database)
    main, sub, fork = {record["session"]: record for record in found}.values()
    levels = [record["used"] for record in found if record["session"] == main["session"]]
    assert sorted(set(levels), key=levels.index) == [20_000, 21_000, 90_000, 30_000]
    assert 21_000 in levels[levels.index(90_000) :]  # the undo
    assert [
        (*pick(x, "parent", "used", "activity"), x["spend"]["tokens"]) for x in (main, sub, fork)
    ] == [
        (None, 30_000, "limited", 161_000),
        (main["session"], 9100, "ready", 18_100),
        (None, 95_000, "ready", 95_000),
    ]


def test_a_subagents_subagent_belongs_to_the_main_session(database):
    database.start("child", "main")
    database.start("grandchild", "child")
    for session in "main", "child", "grandchild":
        database.step(session, 9000)
    assert {x["session"]: x["parent"] for x in records(database)}["grandchild"] == "main"


REFUSED = tool("The user rejected permission to use this specific tool call.", status="error")


@pytest.mark.parametrize(
    ("options", "activity"),
    [
        ({"tools": [tool()]}, "working"),
        ({"tools": [tool()], "finish": "stop"}, "working"),  # as some providers end such a step
        ({"tools": [tool(description=str(n)) for n in range(4)]}, "looping"),
        ({"tools": [REFUSED]}, "ready"),
        ({"error": {"name": "MessageAbortedError"}}, "ready"),
        ({"error": {"name": "APIError", "data": {"statusCode": 500}}}, "failed"),
    ],
)
def test_how_a_step_ends_gives_the_activity(database, options, activity):
    database.step("s", 9000)
    database.step("s", 9100, **options)
    assert records(database)[-1]["activity"] == activity


def test_a_question_waits(database):
    database.step("s", 9000)
    database.write("s", list(step(9100, now(), [tool(name="question", status="running")]))[:2])
    assert records(database)[-1]["activity"] == "waiting"


@pytest.mark.parametrize(("cost", "unpriced"), [(0.5, 0), (0, 9000)])
def test_the_clients_price_stands_in_where_we_have_none(database, cost, unpriced):
    database.step("s", 9000, model="own/homemade", cost=cost)
    assert pick(records(database)[-1]["spend"], "usd", "unpriced") == (cost, unpriced)


def from_case(name, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as sql:
        sql.executescript((FIXTURES / f"cases/opencode-{name}.sql").read_text())
    return path


@pytest.mark.parametrize(("case", "usd"), [("gateway-price", 0.0885), ("free-model", 0)])
def test_a_response_costs_what_opencode_says(case, usd):
    events = replay_file(from_case(case, Path.home() / "opencode.db"))
    spend = [event for event in events if event["type"] == "observation"][-1]["spend"]
    assert pick(spend, "usd", "unpriced") == (pytest.approx(usd), 0)


@pytest.mark.parametrize("cost", [-5, "1", {}, None, float("nan"), float("inf")])
def test_an_unusable_cost_gives_way_to_the_list_price(database, cost):
    database.step("s", 100_000, cost=cost)
    assert pick(records(database)[-1]["spend"], "tokens", "usd") == (
        100_000,
        pytest.approx(0.10004),
    )


FREE = {"models": {"m": {"cost": {"input": 0, "output": 0}}}}
PAID = {"models": {"m": {"cost": {"input": 1, "output": 2}}}}
LOCAL = {"options": {"baseURL": "http://127.0.0.1:1234/v1"}, "models": {"m": {}}}


@pytest.mark.parametrize(
    ("fetched", "own", "unpriced"),
    [(FREE, {}, 0), (PAID, FREE, 0), ({}, LOCAL, 0), (FREE, PAID, 9000), ({}, {}, 9000)],
)
def test_its_catalogue_and_settings_say_whether_a_cost_of_0_is_true(
    database, fetched, own, unpriced
):
    put(Path.home() / ".cache/opencode/models.json", {"p": fetched})
    put(Path.home() / "project/opencode.json", {"provider": {"p": own}})
    database.start("s", cwd=str(Path.home() / "project"))
    database.step("s", 9000, model="p/m")
    assert pick(records(database)[-1]["spend"], "usd", "unpriced") == (0, unpriced)


@pytest.mark.parametrize(
    ("model", "cost", "expected"),
    [
        ("openai/gpt-5.5", 0.1, (1_050_000, 902_000)),
        ("openai/gpt-5.5-fast", 0.1, (1_050_000, 902_000)),
        ("openai/gpt-5.5", 0, (400_000, 252_000)),  # on a ChatGPT plan
        ("github-copilot/gpt-5.5", 0, (200_000, 108_000)),
    ],
)
def test_the_window_depends_on_who_serves_the_model(database, model, cost, expected):
    api = {
        "limit": {"context": 1_050_000, "input": 922_000},
        "experimental": {"modes": {"fast": 1}},
    }
    copilot = {"limit": {"context": 200_000, "input": 128_000}}
    fetched = {"openai": api, "github-copilot": copilot}
    catalogue = {name: {"models": {"gpt-5.5": entry}} for name, entry in fetched.items()}
    put(Path.home() / ".cache/opencode/models.json", catalogue)
    for used in 9000, 9100:
        database.step("s", used, model=model, cost=cost)
    assert {pick(record, "window", "compacts_at") for record in records(database)} == {expected}


def test_without_its_catalogue_a_window_on_copilot_is_assumed(database):
    database.step("s", 9000, model="github-copilot/claude-haiku-4.5")
    assert records(database)[-1]["window_source"] == "assumed"


def test_the_users_shell_command_leaves_the_session_ready(database):
    database.step("s", 9000)
    begun, result, _, ended = step(9000, now(), [tool()], finish=None)
    database.write("s", [begun, ended, result])  # in this order, and with no usage
    assert records(database)[-1]["activity"] == "ready"


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ({"x-ratelimit-reset": "usage limit"}, ("failed", None)),
        (
            {
                "anthropic-ratelimit-unified-status": "rejected",
                "anthropic-ratelimit-unified-reset": "1893456000",
            },
            ("limited", "2030-01-01T00:00:00.000Z"),
        ),
    ],
)
def test_an_errors_headers_can_show_a_limit(database, headers, expected):
    database.step("s", 9000)
    data = {"message": "Too many requests", "statusCode": 429, "responseHeaders": headers}
    database.step("s", 9000, error={"name": "APIError", "data": data})
    assert pick(records(database)[-1], "activity", "resets_at") == expected


@pytest.mark.parametrize(
    ("seconds", "message", "expected"),
    [
        (14_400, "Too Many Requests", (True, "1970-01-01T04:00:00.000Z")),
        (20, "Usage limit reached", (True, "1970-01-01T00:00:20.000Z")),
        (2, "Free usage exceeded", (True, None)),  # its own backoff, which says nothing of a reset
        (20, "Too Many Requests", (False, None)),
    ],
)
def test_a_wait_for_a_reset_is_a_limit_and_a_throttle_is_none(seconds, message, expected):
    retry = {"at": 0, "next": seconds * 1000, "attempt": 1, "message": message}
    told = {"event": "session.status", "lineage": ["s"], "retry": retry}
    event = AGENT.dialect.read(json.dumps(told).encode(), False)
    assert (event.error == "usage_limit", event.resets_at) == expected


def test_the_database_of_another_channel_is_found(home):
    home.serve()
    path = from_case("channel", home.path / ".local/share/opencode/opencode-local.db")
    assert eventually(lambda: home.session("ses_1"))["spend"]["usd"] == 0.105
    assert replay_file(path.parent)[-1]["session"] == "ses_1"


LIMIT = {"context": 400_000, "input": 272_000, "output": 128_000}
OWN = '{"provider": {"p": {"models": {"a/m": {"limit": {"context": 90000, "output": 8000},},}}}}'


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, (400_000, 252_000)),
        ({".config/opencode/opencode.jsonc": f"// mine\n{OWN}"}, (90_000, 82_000)),
        ({"project/opencode.json": {"compaction": {"reserved": 2000}}}, (400_000, 270_000)),
        ({"project/.opencode/opencode.json": {"compaction": {"auto": False}}}, (400_000, None)),
        ({"project/opencode.json": {"provider": [], "compaction": 5}}, (400_000, 252_000)),
    ],
)
def test_its_settings_outrank_its_catalogue(database, files, expected):
    put(Path.home() / ".cache/opencode/models.json", {"p": {"models": {"a/m": {"limit": LIMIT}}}})
    for name, content in files.items():
        put(Path.home() / name, content)
    database.start("s", cwd=str(Path.home() / "project"))
    database.step("s", 9000, model="p/a/m")
    assert pick(records(database)[-1], "window", "compacts_at") == expected


def test_a_request_tells_the_window_unless_it_is_for_a_title():
    told = {"event": "chat.params", "lineage": ["c", "b", "a"], "model": "p/m", "limit": LIMIT}
    told["place"] = {"HOME": "/h", "OPENCODE_DB": "other.db"}
    event = AGENT.dialect.read(json.dumps(told).encode(), False)
    assert (event.kind, event.who, event.depth) == (HookKind.PROMPTED, Identity("c", "a"), 2)
    assert (event.sighting.window, event.sighting.compacts_at) == (400_000, 252_000)
    assert event.path == "/h/.local/share/opencode/other.db"
    title = AGENT.dialect.read(json.dumps(told | {"agent": "title"}).encode(), False)
    assert (title.kind, title.sighting.asked) == (HookKind.OTHER, None)


def test_a_hand_off_keeps_the_flags_and_drops_the_session():
    run = AGENT.launcher.headless("opencode run -m p/m -c --format json fix it".split())
    assert (run.task, run.streams) == ("fix it", True)
    assert run.afresh("x").argv == ["opencode", "run", "--model=p/m", "--format=json"]
    assert run.without_tools("s", "x").argv == ["opencode", "run", "--model=p/m", "--session=s"]
    with pytest.raises(CannotGovern, match="opencode run"):
        AGENT.launcher.headless(["opencode", "--prompt", "run"])


@pytest.mark.parametrize(
    ("variable", "value"), [("OPENCODE_CONFIG", "x/opencode.json"), ("OPENCODE_CONFIG_DIR", "x")]
)
def test_settings_that_a_variable_names_can_make_a_model_free(
    database, monkeypatch, variable, value
):
    put(Path.home() / "x/opencode.json", {"provider": {"p": FREE}})
    monkeypatch.setenv(variable, str(Path.home() / value))
    database.step("s", 9000, model="p/m")
    assert pick(records(database)[-1]["spend"], "usd", "unpriced") == (0, 0)
