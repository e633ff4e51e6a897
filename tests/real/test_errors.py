"""API errors that end each real headless client, and the session that then goes on."""

import base64
import json
import shlex
import uuid
from contextlib import closing
from pathlib import Path

import pytest

from hydrad.agents import AGENTS
from hydrad.agents.interface.reading import Database
from hydrad.sources import has_session
from tests.rig.api import Step, providers
from tests.rig.clients import Sandbox
from tests.rig.console import seconds
from tests.rig.home import put
from tests.rig.profiles import PROFILES
from tests.rig.quick import quick_only

LONG = 4 * 3600
RESET_TOLERANCE = 120  # seconds: some providers state a rounded delay, and not a time
TASK, GO_ON = "The task. RUN:main", "Go on. RUN:main"
PICTURE = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC"
)
ATTACHED = "Words in an attachment"
# As users type them. Each names a model, allows the shell, and asks for JSON.
COMMANDS = {
    "claude-code": "claude -p {task} --model claude-haiku-4-5 --session-id {id} --name night "
    "--output-format json --permission-mode default --max-turns 9 --allowedTools Bash Edit",
    "codex": "codex -m gpt-5.5 -c model_reasoning_effort=low exec --skip-git-repo-check "
    "-s danger-full-access --json -o last.txt --color never -C . "
    "--dangerously-bypass-hook-trust --add-dir .. -i picture.png -- {task}",
    "copilot": "copilot -p {task} --model gpt-4.1 --session-id {id} --name night "
    "--allow-all-tools --deny-tool=url --output-format json --attachment picture.png",
    "gemini": "gemini -p {task} -m gemini-2.5-flash --session-id {id} --approval-mode yolo "
    "-o json --include-directories ..",
    "opencode": "opencode run {task} -m anthropic/claude-sonnet-4-5 --title night --auto "
    "--agent build --format json -f notes.txt",
    "pi": "pi --model anthropic/claude-sonnet-4-5 --session-id {id} --name night --mode json "
    "--session-dir sessions --tools bash -p @notes.txt {task}",
    "qwen": "qwen {task} -m qwen3-max --session-id {id} --approval-mode yolo -o json "
    "--max-session-turns 9",
}


@pytest.fixture(params=quick_only(PROFILES, "claude-code", "codex", "pi"))
def real_client(request, home):
    with closing(Sandbox(home, request.param)) as sandbox:
        sandbox.give_up_quickly()
        home.serve()
        yield sandbox


def run(client, *argv, **options):
    """Run a command, and return its result with the last word on its session."""
    home = client.home
    before = len(home.events()) if home.log.exists() else 0
    done = client.run("hydrad", "run", "--max-steps", 9, "--", *argv, timeout=200, **options)
    events = home.events()[before:]
    [ended] = [event for event in events if event["type"] == "run_ended"]
    assert len(ended["sessions"]) == 1, done.stderr
    told = [event for event in events if event.get("session") == ended["sessions"][0]]
    assert told[-1]["activity"] == ended["activity"]
    return done, told[-1]


def resume(client, command, session):
    headless = AGENTS[client.profile.agent].launcher.headless(command)
    argv, stdin, own = headless.resumed(session["session"], GO_ON)
    assert not any("RUN:" in word for word in argv)
    env = {**headless.input_variables(client.env), **own}
    return run(client, *argv, input=stdin, env=env)


def can_resume(session):
    return has_session(AGENTS[session["agent"]], session["path"], session["session"])


def attachments_in(conversation):
    return conversation.count(ATTACHED) + conversation.count("data:image/")


def is_json(output):
    documents = [output] if output.startswith("{\n") else output.splitlines()
    return bool([json.loads(document) for document in documents])


@pytest.mark.timeout(300)
def test_after_a_limit_in_mid_task_the_session_goes_on_under_the_same_flags(real_client):
    client, api, profile = real_client, real_client.api, real_client.profile
    client.env |= profile.on_a_plan
    put(client.project / "picture.png", base64.b64decode(PICTURE))
    put(client.project / "notes.txt", ATTACHED)
    typed = COMMANDS[profile.agent].format(task=shlex.quote(TASK), id=uuid.uuid4())
    command, tool = shlex.split(typed), [profile.shell()]
    api.script(main=[Step(tool, then=lambda: api.refuse(profile.limit, LONG)), Step(tool)])

    _, first = run(client, *command)
    assert (first["activity"], first["error"]) == ("limited", "usage_limit")
    assert 0 <= seconds(first["resets_at"]) - api.refuses_until + 1 < RESET_TOLERANCE
    assert can_resume(first)

    api.recover()
    done, second = resume(client, command, first)
    assert (done.returncode, client.tools_run()) == (0, 2), done.stderr
    assert is_json(done.stdout)
    assert (second["session"], second["path"]) == (first["session"], first["path"])
    assert (second["activity"], second["error"], second["resets_at"]) == ("ready", None, None)
    assert len({answer.model for answer in api.ledger if answer.kind == "step"}) == 1
    opening, *_, last = api.prompts("main")
    assert (last.count(TASK) > 0, last.count(GO_ON)) == (True, 1)
    assert attachments_in(last) == attachments_in(opening)

    assert not can_resume(first | {"path": f"{first['path']}.gone"})
    if isinstance(AGENTS[profile.agent].layout, Database):
        assert not can_resume(first | {"session": "deleted"})
    else:
        Path(first["path"]).write_bytes(bytes(4096))  # as a power cut can leave it
        assert not can_resume(first)


def begin(client, error):
    api, profile = client.api, client.profile
    refusals = {
        "usage_limit": profile.limit,
        "rate_limit": profile.throttle(),
        "overloaded": profile.outage,
        "auth": profile.bad_key,
        "billing": profile.no_credit,
        "other": providers.bad_request(),
    }
    if error == "network":
        api.disconnect(LONG)
    else:
        api.refuse(refusals[error], LONG)


@pytest.mark.long
@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    "error", ["usage_limit", "rate_limit", "overloaded", "network", "auth", "billing", "other"]
)
def test_an_error_is_known_at_the_first_request_in_mid_task_and_after_a_resume(real_client, error):
    client, api, profile = real_client, real_client.api, real_client.profile
    is_limit, command = error == "usage_limit", profile.command(TASK)
    client.env |= profile.on_a_plan if is_limit else {}

    def check(session):
        shown = session["activity"], session["error"], bool(session["resets_at"])
        assert shown == ("limited" if is_limit else "failed", error, is_limit)

    begin(client, error)
    check(first := run(client, *command)[1])
    assert can_resume(first) == profile.keeps_a_failed_prompt

    api.recover()
    api.script(main=[Step([profile.shell()], then=lambda: begin(client, error))])
    check(session := run(client, *command)[1])
    check(resume(client, command, session)[1])
