"""What the tests need to know of a client. Its figures are the client's own, never hydrad's."""

import json
from abc import ABC, abstractmethod

from tests.rig.api import Step
from tests.rig.home import put

MARK = "echo x >> marks"


class Profile(ABC):
    agent: str  # hydrad's name for it
    program: str
    binary: str  # a pattern under .clients/node_modules
    settings: tuple  # patterns, under the home, for the files in which its user sets it up
    node = ()  # the least version of Node that it needs, if it is a script

    window: int  # of the model that `command` picks
    compacts_at: int
    counts_output = False  # whether its context includes the latest response
    on_disk = ("step", "summary")  # the kinds of call in the mock's ledger that its files record

    asks_for_summary: str  # a pattern for the prompt with which it compacts
    summary = "<summary>{}</summary>"
    asks_aside = None  # a pattern for its own prompts that come with tools

    greeting: str  # on its screen once it takes a first prompt
    busy: str  # on its screen during a turn, and only then
    compact, clear, quit = "/compact", "/clear", "/quit"
    on_a_plan = {}  # the variables with which it takes itself to be on a subscription
    to_wait_out_limits = {}  # the variables with which a headless run waits for a reset
    records_shell_escape = True  # whether the output of `!command` reaches its transcript
    keeps_a_failed_prompt = True  # so that a session whose first request failed can be resumed
    hides_why_a_turn_ended = False  # when it is headless, and a hook has ended the turn
    # Its provider's refusals, each a Step.
    outage: Step
    bad_key: Step
    no_credit: Step
    # Rows of tests/real/test_situations.py that are not played, each with the reason.
    lacks = {}  # the client has no such situation
    hides_without_hooks = {}  # the client has it, but writes nothing of it to any file

    @abstractmethod
    def configure(self, home, url):
        """Write its settings under the folder `home`, and return its variables."""

    @abstractmethod
    def command(self, prompt="RUN:main"):
        """A headless run in which every tool is allowed."""

    @abstractmethod
    def fork_or_resume(self, session):
        """The same in a fork of a session. If it has no flag for that, in the session itself."""

    @abstractmethod
    def resume(self, session, prompt):
        """The same in a session that has ended."""

    def second_turn(self):
        """For a client that compacts only earlier turns, the command that resumes its session."""
        return []

    @abstractmethod
    def shell(self, command=MARK):
        """A tool call: its name and input."""

    @abstractmethod
    def delegate(self, script):
        """The calls, one a step, that run a script in a subagent and wait. Empty if it has none."""

    def report_back(self):
        """The calls with which a subagent ends, where an answer in words does not end it."""
        return []

    @abstractmethod
    def add_own_hook(self, home, command):
        """As a user would: a hook or plugin that runs this shell command before each tool."""

    @abstractmethod
    def interactive(self):
        """Return the command for an interactive session in which every tool is allowed."""

    def subscribe(self, home):
        """Sign it in to a subscription with a dummy token, and return the variables for that."""
        return self.on_a_plan

    def skip_welcome(self, home, project):
        """Write the answers to the questions that it asks at its first interactive start."""
        return

    def interrupt(self, terminal):
        """Press the keys that end a turn."""
        terminal.press("Escape")

    def leave_shell_mode(self, terminal):
        """Go back to prompts, in a client that stays in shell mode after `!command`."""
        return

    def question(self, text, *choices):
        """Return the tool call that asks the person to choose."""
        raise NotImplementedError

    def poll(self, command):
        """Return the tool call with which its models run a command that waits."""
        return self.shell(command)

    @abstractmethod
    def throttle(self):
        """Return its provider's refusal that passes within a second."""

    @abstractmethod
    def limit(self, resets_at):
        """Return the refusal at a plan's limit that ends its turn. `resets_at` can be None."""

    def give_up_quickly(self, home):
        """Set it to retry a failed request as little as it can, and return variables for that."""
        return {}

    def limit_to_wait_out(self, resets_at):
        """Return the refusal at a plan's limit after which it waits for the reset by itself."""
        raise NotImplementedError

    def acknowledge_limit(self, terminal):
        """Answer the dialog that it opens at a limit before it ends the turn."""
        return


def merge_into(path, settings):
    put(path, (json.loads(path.read_text()) if path.exists() else {}) | settings)


def hooks(event, command):
    return {"hooks": {event: [{"hooks": [{"type": "command", "command": command}]}]}}


def questions(text, choices, **fields):
    """Return the input that most clients' question tools share."""
    options = [{"label": choice, "description": f"Go to {choice}"} for choice in choices]
    return {"questions": [{"question": text, "header": "Way", "options": options, **fields}]}
