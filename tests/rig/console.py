"""A person at a real client's terminal, and what hydrad says of that client meanwhile."""

import itertools
import threading
import time
from contextlib import suppress
from datetime import datetime

from tests.rig.api import Step
from tests.rig.home import eventually

TIMEOUT = 30  # only ends a failing test
START_TIMEOUT = 120


def seconds(timestamp):
    """Return a record's time in epoch seconds, or None if it has none."""
    return timestamp and datetime.fromisoformat(timestamp).timestamp()


class Console:
    """Drives the client by its screen and the mock's ledger, never by what hydrad says.

    A wrong activity is noted in `faults`, so the session goes on to the next situation.
    """

    def __init__(self, sandbox, terminal):
        self.sandbox, self.terminal = sandbox, terminal
        self.home, self.profile = sandbox.home, sandbox.profile
        self.faults = []
        self._turns = itertools.count(1)

    def start(self):
        """Wait for the client's input box, and play one turn so that there is a session."""
        eventually(lambda: self.profile.greeting in self.terminal.screen(), START_TIMEOUT)
        self.play()
        [record] = eventually(lambda: self.home.client.status()["sessions"], TIMEOUT)
        self._session = record["session"]

    def prompt(self, steps):
        """Start a turn that the mock answers with these steps. Return the turn's last words."""
        name = f"turn{next(self._turns)}"
        last_words = f"End of {name}."
        self.sandbox.api.script(**{name: itertools.chain(steps, [Step(text=last_words)])})
        self.terminal.enter(f"RUN:{name}", until=lambda: self.sandbox.api.prompts(name))
        return last_words

    def play(self, *steps):
        """Play a whole turn."""
        self.await_end(self.prompt(steps))

    def await_end(self, *texts):
        """Wait until the client shows these texts and is no longer busy."""
        self.terminal.shows(*texts, without=self.profile.busy)

    def interrupt(self):
        self.terminal.shows(self.profile.busy)
        self.profile.interrupt(self.terminal)
        self.await_end()
        self.terminal.press("C-u")  # some clients put the prompt back into the input box

    def record(self):
        """Return the session's record, which reflects every byte that is on disk."""
        return self.home.session(self._session) or {}

    def activities(self):
        """Return each activity that the session has had, oldest first."""
        self.record()
        events = self.home.events("activity")
        return [event["to"] for event in events if event["session"] == self._session]

    def expect(self, activity, moment):
        """Note a fault unless the session comes to have this activity."""
        with suppress(AssertionError):
            eventually(lambda: self.record().get("activity") == activity, TIMEOUT)
        self.check(found := self.record().get("activity"), activity, moment)
        return found == activity

    def expect_to_last(self):
        """Note a fault unless the present activity lasts until the next prompt.

        A client can write a row or call a hook late. These all come before the next turn's own,
        so playing that turn shows whether one of them changed the activity.
        """
        before, prompted_at, released = len(self.activities()), time.time(), threading.Event()
        last_words = self.prompt([Step([self.profile.shell("true")], held_until=released)])
        self.expect("working", "in the next turn")
        self.check(self.activities()[before:], ["working"], "changes up to the next turn")
        is_early = seconds(self.record()["activity_since"]) < prompted_at
        self.check(is_early, False, "working before the next prompt")
        released.set()
        self.await_end(last_words)
        self.expect("ready", "after the next turn")

    def check(self, found, expected, moment):
        if found != expected:
            self.faults.append(f"{moment}: {found}, expected {expected}")
