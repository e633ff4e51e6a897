"""A daily budget, and the work that spends it."""

from contextlib import contextmanager

from tests.rig.api import Step
from tests.rig.clients import MARK
from tests.rig.console import START_TIMEOUT, TIMEOUT
from tests.rig.home import eventually, put

STEP = 20_000  # tokens, roughly
CAP = 47_000  # the second step brings a warning, and the third spends it
STEPS_TO_SPEND = 3
DAILY = {"name": "daily", "per": "day", "max_tokens": CAP}
EXTEND = "hydrad extend --budget daily"


def install(sandbox, budget=DAILY, *others):
    home = sandbox.home
    put(home.settings, {"budgets": [budget, *others]})
    home.serve()
    sandbox.run("hydrad", "install", "--no-service", check=True)


def extend(home, tokens=10**6):
    home.client.budget_extend("daily", max_tokens=tokens)


def endless(profile, most=12):
    """Yield more steps than any budget here pays for. They differ, as some clients end a loop."""
    for step in range(most):
        yield Step([profile.shell(f"{MARK} # {step}")], STEP + step)


def main_session(home):
    return next(event["session"] for event in home.events("mode") if not event["parent"])


class Person:
    """Someone at a client's terminal."""

    def __init__(self, sandbox, terminal):
        self.sandbox, self.terminal = sandbox, terminal
        self.home, self.api, self.profile = sandbox.home, sandbox.api, sandbox.profile

    @classmethod
    @contextmanager
    def at(cls, sandbox, budget=DAILY):
        """Install hydrad with a budget, and open the client."""
        install(sandbox, budget)
        with sandbox.terminal(*sandbox.profile.interactive(), size=(200, 60)) as terminal:
            eventually(lambda: sandbox.profile.greeting in terminal.screen(), START_TIMEOUT)
            person = cls(sandbox, terminal)
            try:
                yield person
            finally:
                print(terminal.screen(), person.activities())  # pytest shows it if the test fails

    def prompt(self, name, *steps):
        """Start a turn that the mock answers with these steps."""
        self.api.script(**{name: steps})
        self.terminal.enter(f"RUN:{name}", until=lambda: self.api.prompts(name))

    def is_told(self, *texts):
        """Wait until the screen has these texts, and both the client and hydrad are at rest."""
        self.terminal.shows(*texts, without=self.profile.busy)
        eventually(lambda: set(self.activities().values()) == {"ready"})
        eventually(lambda: not self.home.processes("hydrad-hook"))

    def is_refused(self, why):
        """Type a prompt, which must be refused for a reason that is not on the screen yet."""
        calls = len(self.api.requests)
        # Some clients put the prompt back into the input box, where Enter would send it again.
        self.terminal.enter("RUN:refused", until=lambda: why in self.terminal.screen(), every=10)
        self.is_told(why)
        assert len(self.api.requests) == calls
        self.terminal.press("C-u")

    def compacts(self):
        self.terminal.enter(
            self.profile.compact, until=lambda: self.api.served("summary")["output"]
        )
        eventually(lambda: self.home.events("compacted"), TIMEOUT)
        self.is_told()

    def activities(self):
        return {x["session"]: x["activity"] for x in self.home.client.status()["sessions"]}

    def goes_on(self):
        """Play a turn. Return the conversation that the model was sent."""
        self.terminal.press("C-u")
        self.prompt("again", Step(text="Going on."))
        self.is_told("Going on.")
        [conversation] = self.api.prompts("again")
        return conversation
