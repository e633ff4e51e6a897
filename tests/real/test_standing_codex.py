"""Standing budgets in the two clients that no hook can stop, with only `hydrad install` done."""

import itertools
import threading
import time
from contextlib import closing, contextmanager, suppress

import pytest

from hydrad.client import DaemonUnavailable
from tests.rig.api import Step
from tests.rig.clients import MARK, Sandbox
from tests.rig.console import START_TIMEOUT, TIMEOUT, Console
from tests.rig.home import eventually, put
from tests.rig.profiles.profile import hooks

CAP = 50_000  # tokens; each response has 20,000, so the third passes it
TO_THE_CAP = 3
WHY = "hydrad extend --budget cap"
INTERRUPTED = "Conversation interrupted"
SIZE = 250, 60  # wide, so that no message is broken over two lines
IN_SHARED_SERVER = "codex", "-a", "never", "-s", "danger-full-access"  # more flags would leave it
ANOTHER_ROUND = """echo '{"decision": "block", "reason": "Go on."}'"""


@pytest.fixture
def real_copilot(home):
    with closing(Sandbox(home, "copilot")) as sandbox:
        yield sandbox


def install(box, **budget):
    budget = {"name": "cap", "per": "session", "max_tokens": CAP, **budget}
    put(box.home.settings, {"budgets": [budget]})
    box.run("hydrad", "install", "--no-service", check=True)
    box.home.serve()


def responses(box):
    return sum(answer.kind == "step" for answer in box.api.ledger)


def forever(tool=None):
    return itertools.repeat(Step([tool] if tool else []))


def main_session(box):
    [session] = {x["session"] for x in box.home.client.status()["sessions"] if not x["parent"]}
    return session


def extend(box):
    more = "--max-tokens", 100 * CAP, "--session", main_session(box)
    box.run("hydrad", "extend", "--budget", "cap", *more, check=True)


@contextmanager
def shared_codex(box):
    """Yield a console on a Codex that works in its shared server, as it does by default."""
    box.allow_services()
    with box.terminal(*IN_SHARED_SERVER, size=SIZE) as terminal:
        eventually(lambda: "Trust all" in terminal.screen(), START_TIMEOUT)
        terminal.press_until("Down", lambda: "› 2. Trust all" in terminal.screen())  # noqa: RUF001
        terminal.press("Enter")
        terminal.shows(box.profile.greeting)
        yield Console(box, terminal)


@contextmanager
def interactive(box, *flags):
    with box.terminal(*box.profile.interactive(), *flags, size=SIZE) as terminal:
        eventually(lambda: box.profile.greeting in terminal.screen(), START_TIMEOUT)
        yield Console(box, terminal)


def expect_refusal(console):
    """Type a prompt, which must be refused with no model call."""
    terminal, before = console.terminal, responses(console.sandbox)
    told = terminal.screen().count(WHY)
    terminal.enter("RUN:refused", until=lambda: terminal.screen().count(WHY) > told)
    console.await_end()
    assert responses(console.sandbox) == before
    terminal.press("C-u")


def compact(console):
    ledger = console.sandbox.api.ledger
    console.terminal.enter("/compact", until=lambda: any(x.kind == "summary" for x in ledger))
    console.await_end("Context compacted")


def test_codex_is_warned_stopped_and_goes_on(real_codex):
    install(box := real_codex, max_tokens=70_000)
    with shared_codex(box) as console:
        steps = [Step([box.profile.poll(MARK)], used=x) for x in (20_000, 38_000, 1000, 20_000)]
        console.prompt(itertools.chain(steps, forever(box.profile.poll(MARK))))
        console.await_end(INTERRUPTED, WHY)
        assert (responses(box), box.tools_run()) == (4, 3)
        assert console.terminal.screen().count(WHY) == 2  # the warning, and the stop
        expect_refusal(console)
        compact(console)
        extend(box)
        console.play(Step([box.profile.poll(MARK)]))
        assert box.tools_run() == 4
        assert not any("58" in text.partition("hydrad: ")[2][:99] for _, text in box.api.requests)


@pytest.mark.long
def test_codex_stops_with_its_subagent_and_a_queued_prompt(real_codex):
    install(box := real_codex, max_tokens=90_000)
    released = threading.Event()
    first = Step([box.profile.poll(MARK)], held_until=released)
    box.api.script(sub=itertools.chain([first], forever(box.profile.poll(MARK))))
    with shared_codex(box) as console:
        console.prompt(Step([call]) for call in box.profile.delegate("sub"))
        eventually(lambda: responses(box) == 3, TIMEOUT)
        console.terminal.press("-l", "RUN:queued")
        console.terminal.shows("RUN:queued")
        console.terminal.press("Tab")
        console.terminal.shows("Queued")
        released.set()
        console.await_end(INTERRUPTED, WHY)
        sessions = box.home.client.status
        eventually(lambda: {x["activity"] for x in sessions()["sessions"]} == {"ready"}, TIMEOUT)
        assert (responses(box), box.api.prompts("queued")) == (5, [])
        console.terminal.shows("RUN:queued")  # the person's words are not lost


@pytest.mark.long
@pytest.mark.parametrize("work", ["hookless", "goal", "stop_hook"])
def test_codex_stops_in_work_that_has_no_prompt_and_no_tool_hook(real_codex, work):
    box = real_codex
    if work == "stop_hook":
        put(box.home.path / ".codex/hooks.json", hooks("Stop", ANOTHER_ROUND))
    install(box)
    box.api.script(main=forever(("exec", "text(1)") if work == "hookless" else None))
    with shared_codex(box) as console:
        line = "/goal RUN:main" if work == "goal" else "RUN:main"
        console.terminal.enter(line, until=lambda: responses(box))
        eventually(lambda: responses(box) >= TO_THE_CAP, TIMEOUT)
        console.await_end(WHY)
        expect_refusal(console)
        assert responses(box) == TO_THE_CAP


@pytest.mark.long
def test_a_stop_ends_one_turn_of_one_session_in_the_shared_server(real_codex):
    install(box := real_codex, max_tokens=10**9)
    busy = box.profile.poll("sleep 0.3")
    box.api.script(goal=forever(busy), other=forever(busy))
    with shared_codex(box) as console:
        terminal = console.terminal
        terminal.enter("/goal RUN:goal", until=lambda: box.api.prompts("goal"))
        session = eventually(lambda: box.home.client.status()["sessions"], TIMEOUT)[0]["session"]
        # A second client, in a window of its own, and in the namespaces of Codex's server.
        [server] = (x for x in box.home.processes() if "--managed-daemon" in x.cmdline())
        enter = [x.replace("--net", "--all") for x in box.enter[:3]]
        enter[1] = f"--target={server.pid}"
        other = *enter, "env", "-C", box.project, *IN_SHARED_SERVER, "RUN:other"
        terminal.tmux("new-window", "-d", *other, env=box.env)
        eventually(lambda: box.api.prompts("other"), START_TIMEOUT)

        box.run("hydrad", "stop", "--session", session, check=True)
        console.await_end(INTERRUPTED, "stopped on request")
        stopped_at, others = len(box.api.prompts("goal")), len(box.api.prompts("other"))
        eventually(lambda: len(box.api.prompts("other")) > others + 3, TIMEOUT)
        assert len(box.api.prompts("goal")) == stopped_at

        terminal.enter("/goal resume", until=lambda: len(box.api.prompts("goal")) > stopped_at)
        eventually(lambda: len(box.api.prompts("goal")) > stopped_at + 2, TIMEOUT)


@pytest.mark.long
def test_codex_with_no_server_waits_for_esc_or_for_more_budget(real_codex):
    install(box := real_codex)
    with interactive(box, "--no-daemon") as console:
        console.prompt(forever(box.profile.poll(MARK)))
        console.terminal.shows(WHY)
        waiting_hook(box)
        box.home.kill()  # the hook starts another, and goes on waiting
        eventually(lambda: waiting_hook(box).is_running() and is_served(box), TIMEOUT)
        assert responses(box) == TO_THE_CAP
        console.interrupt()
        eventually(lambda: not box.home.processes("hydrad-hook"), TIMEOUT)
        expect_refusal(console)
        compact(console)

        more = "--max-tokens", 100_000, "--session", main_session(box)
        box.run("hydrad", "extend", "--budget", "cap", *more, check=True)
        last_words = console.prompt([Step([box.profile.poll(MARK)], used=30_000)])
        eventually(lambda: responses(box) == TO_THE_CAP + 1, TIMEOUT)
        waiting_hook(box)
        assert responses(box) == TO_THE_CAP + 1
        extend(box)
        console.await_end(last_words)


def waiting_hook(box):
    """Return a hook that has lasted long enough to have asked a second time."""

    def find():
        return [x for x in box.home.processes("hydrad-hook") if time.time() - x.create_time() > 3]

    return eventually(find, TIMEOUT)[0]


def is_served(box):
    with suppress(DaemonUnavailable):
        return box.home.client.status()["sessions"]
    return False


@pytest.mark.parametrize("stderr", ["pipe", "file"])
def test_codex_exec_says_why_it_has_stopped(real_codex, stderr):
    install(box := real_codex)
    box.api.script(main=forever(("exec", "text(1)")))
    redirection = "2>errors; cat errors >&2" if stderr == "file" else ""
    done = box.run("sh", "-c", f'"$@" {redirection}', "sh", *box.profile.command())
    assert responses(box) == TO_THE_CAP
    errors = box.project / "errors"
    assert (
        eventually(
            lambda: errors.read_text().count(WHY) if stderr == "file" else done.stderr.count(WHY)
        )
        == 1
    )


def test_copilot_is_warned_stopped_and_goes_on(real_copilot):
    install(box := real_copilot, max_tokens=70_000)
    with interactive(box) as console:
        steps = [Step([box.profile.shell()], used=x) for x in (20_000, 38_000, 1000, 20_000)]
        console.prompt(itertools.chain(steps, forever(box.profile.shell())))
        eventually(lambda: responses(box) >= 4, TIMEOUT)
        console.await_end("PermissionRequest", WHY)
        assert (responses(box), box.tools_run()) == (4, 3)
        assert console.terminal.screen().count(WHY) == 2  # the warning, and the stop
        assert not any("hydrad: " in text for _, text in box.api.requests)
        expect_refusal(console)
        extend(box)
        console.play(Step([box.profile.shell()]))
        assert box.tools_run() == 4


@pytest.mark.long
def test_copilot_asks_the_person_before_a_tool_that_needs_no_permission(real_copilot):
    install(box := real_copilot)
    with interactive(box) as console:
        console.prompt(forever(("glob", {"pattern": "*"})))
        console.terminal.shows("Do you want to allow", WHY)
        console.terminal.press("C-c")
        console.terminal.shows(box.profile.greeting, without="Do you want to allow")
        console.await_end()
        expect_refusal(console)
        assert responses(box) == TO_THE_CAP


@pytest.mark.long
def test_copilot_stops_with_its_subagent(real_copilot):
    install(box := real_copilot)
    box.api.script(sub=forever(box.profile.shell()))
    with interactive(box) as console:
        delegation = [Step(box.profile.delegate("sub"))]
        console.prompt(itertools.chain(delegation, forever(box.profile.shell())))
        eventually(lambda: responses(box) >= TO_THE_CAP, TIMEOUT)
        console.await_end(WHY)
        assert (responses(box), box.tools_run()) == (TO_THE_CAP + 1, 1)  # one more is the parent's
