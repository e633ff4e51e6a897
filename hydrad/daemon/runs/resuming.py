"""`--resume`: finding the run to carry on, and the session in which its work goes on."""

from collections.abc import Iterator

from hydrad.agents import AGENTS
from hydrad.agents.recognition import agent_named
from hydrad.daemon.runs.lost import LostRuns
from hydrad.daemon.runs.open_run import OpenRun
from hydrad.daemon.runs.registry import Runs
from hydrad.daemon.runs.roster import Roster
from hydrad.history.charge_book import ChargeBook
from hydrad.protocol import Message, requests
from hydrad.protocol.records import RUN_DEFAULTS
from hydrad.protocol.requests import Refused
from hydrad.runs.run import Run
from hydrad.sources import has_session
from hydrad.store.store import Store
from hydrad.store.tables.ended_runs import ENDED_RUNS

# One that another carries on is never the latest, even if the clock was set back in between.
_LATEST = """
    SELECT id FROM ended_runs AS run
    WHERE name = ? AND cwd = ? AND NOT EXISTS (SELECT 1 FROM ended_runs WHERE resumes = run.id)
    ORDER BY time DESC LIMIT 1
"""


class Resuming:
    """Looks up ended runs. Its queries see only written rows, so await `Saver.written` first."""

    def __init__(
        self, store: Store, runs: Runs, lost_runs: LostRuns, roster: Roster, book: ChargeBook
    ) -> None:
        self._store, self._runs, self._lost_runs = store, runs, lost_runs
        self._roster, self._book = roster, book

    def is_wanted(self, facts: requests.RunFacts) -> bool:
        """Tell whether a new run should resume an earlier one, by its own flag or its script's."""
        return bool(facts.get("name") and (facts.get("resume") or self._resumed_script(facts)))

    def namesakes(self, facts: requests.RunFacts) -> list[OpenRun]:
        """Return the open runs that have the new one's name, in its folder."""
        name, cwd = facts.get("name") or "", facts.get("cwd")
        found = *self._runs.named(name), *self._lost_runs.named(name)
        return [opened for opened in found if opened.run.summary.cwd == cwd]

    def earlier_run(self, facts: requests.RunFacts) -> Message | None:
        """Return the last event of the run to carry on, if there is one. Raises Refused."""
        name = facts.get("name")
        if live := self.namesakes(facts):
            why = f"{name} is still going here, as {live[0].run.id}; wait for it, or stop it"
            raise Refused("conflict", why)
        if (earlier := self._latest(name, facts.get("cwd"))) is None:
            return None
        if not facts.get("resume") and (script := self._resumed_script(facts)):
            starts = [attempt["started_at"] for attempt in self._attempts(script.summary.resumes)]
            if starts and earlier["time"] < starts[-1]:
                return None  # it was no part of the work that the script goes on with
        agent, before = facts.get("agent"), agent_named(earlier["program"] or "")
        has_begun = earlier["hooked"] or earlier["resumes"]  # unlike one with a mistyped command
        if has_begun and agent != (before and before.name):
            why = f"{name} ran {earlier['program']}, so {facts.get('program')} cannot resume it"
            raise Refused("conflict", f"{why}; give that command, or leave out --resume")
        return earlier | {"sessions": self._sessions_of(earlier["run"], earlier["sessions"])}

    def is_done(self, ended: Message) -> bool:
        """Tell whether a run is done, and so is the latest attempt at each run inside it."""
        unchecked, seen = [ended], {ended["run"]}
        for run in unchecked:  # which grows meanwhile
            if run.get("outcome") != "done" or self._runs.children_of(run["run"]):
                return False
            for child in self._children_of(run):
                if child["run"] not in seen:
                    seen.add(child["run"])
                    unchecked.append(child)
        return True

    def last_session(self, run: Run) -> requests.LastSession | None:
        """Return the latest session in which a run has had a response, or else its latest."""
        if not (sessions := self._sessions_of(run.id, run.summary.sessions)):
            return None
        session = next((x for x in reversed(sessions) if self._book.spender_named(x)), sessions[-1])
        places = {(AGENTS.get(x.agent), x.path) for x in self._roster.of_session(session)}
        exists = any(agent and path and has_session(agent, path, session) for agent, path in places)
        return {"id": session, "exists": exists}

    def _resumed_script(self, facts: requests.RunFacts) -> Run | None:
        """Return the nearest resumed script above a new run, with only scripts between the two.

        A run that an agent starts is new work, however it is named.
        """
        parent = self._runs.get(self._runs.id_of(facts.get("parent") or ""))
        for run in parent.run.chain if parent and not facts.get("level") else ():
            if run.terms.wraps and run.summary.resumes:
                return run
            if run.terms.level or not run.terms.wraps:
                break
        return None

    def _sessions_of(self, run: str, listed: list[str]) -> list[str]:
        """Return a run's main sessions. One is listed only from its first response or error."""
        if listed:
            return listed
        first = min(self._roster.of_run(run), key=lambda x: x.start, default=None)
        return [first.session] if first else []

    def _children_of(self, ended: Message) -> Iterator[Message]:
        """Yield the runs inside one, each as it ended last. Only a name links two attempts."""
        for attempt in self._attempts(ended["run"]):
            for child in self._store.select(ENDED_RUNS, "parent", attempt["run"]):
                if latest := self._latest(child.name, child.cwd):
                    yield latest
                elif attempt["run"] == ended["run"]:
                    yield child.event

    def _attempts(self, run: str | None) -> Iterator[Message]:
        """Yield an ended run, then the one that it carries on, and so on."""
        while run and (ended := self._store.get(ENDED_RUNS, run)):
            yield ended.event
            run = ended.resumes

    def _latest(self, name: str | None, cwd: str | None) -> Message | None:
        found = self._store.query(_LATEST, [name, cwd])
        ended = self._store.get(ENDED_RUNS, found[0][0]) if found else None
        return RUN_DEFAULTS | ended.event if ended else None
