"""Holding sessions to their standing budgets: at each hook, and as charges and quota come in."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime

from hydrad.budget import standing as rules
from hydrad.budget import verdict
from hydrad.budget.verdict import AFTER_TOOLS, BudgetState
from hydrad.daemon.budgets.budgets import Budgets, BudgetStatus
from hydrad.daemon.budgets.interrupts import Interrupts
from hydrad.daemon.budgets.stopped_turns import REASON, StoppedTurns
from hydrad.daemon.budgets.unheld import Unheld
from hydrad.daemon.runs.pauses import Pauses
from hydrad.daemon.runs.registry import Runs
from hydrad.daemon.runs.roster import Roster
from hydrad.daemon.sessions.directory import Directory
from hydrad.daemon.sessions.sessions import Sessions
from hydrad.daemon.sessions.tracked import Tracked
from hydrad.history.charge_book import Move
from hydrad.protocol.hooks import HookEvent, Verdict, hold
from hydrad.protocol.records import BudgetRecord
from hydrad.runs import advice
from hydrad.runs.phases import Pause
from hydrad.system.times import Now, to_seconds

RECENT = 300.0  # seconds; an older response is history, and no sign of work that goes on


class Holding:
    def __init__(
        self,
        budgets: Budgets,
        directory: Directory,
        sessions: Sessions,
        runs: Runs,
        roster: Roster,
        pauses: Pauses,
    ) -> None:
        self._budgets, self._directory, self._sessions = budgets, directory, sessions
        self._runs, self._roster, self._pauses = runs, roster, pauses
        self.interrupts = Interrupts(directory)
        self.stopped_turns = StoppedTurns(directory)
        self.unheld = Unheld(budgets, directory, sessions)
        self.mistake: str | None = None  # why settings that have budgets are refused
        self._told_of_mistake: set[str] = set()  # main sessions

    def is_active(self) -> bool:
        """Tell whether a hook outside any run could get another answer than `ALLOW`."""
        return bool(self._budgets or self.stopped_turns or self.mistake)

    def note_mistake(self, mistake: str | None) -> None:
        """Set why the settings are refused, which each session is told once. None clears it."""
        if mistake != self.mistake:
            self.mistake, self._told_of_mistake = mistake, set()

    def verdict(self, tracked: Tracked, event: HookEvent, can_tell: bool, now: Now) -> Verdict:
        """Answer a hook. `can_tell` is whether its client would show the person a notice."""
        main = self._directory.main_of(tracked)
        if tracked is main:
            self.stopped_turns.before_hook(main, event)
            if event.starts_turn:
                self._budgets.note_prompt(main, now.wall)
        self._budgets.update([main], now)
        covering = self._budgets.covering(tracked)
        if covering and event.kind in AFTER_TOOLS:
            self.unheld.note_step(main)
        self._stop_run(tracked, covering, now)
        reason = self._reason(main, covering)
        self.stopped_turns.after_hook(tracked, event)
        if reason:
            return hold(event, reason)
        advising = [x for x in covering if x.budget.advise]
        notes = [self._budgets.note_for(x.budget, tracked.session.id) for x in advising]
        states = [BudgetState(advice=self._advice(tracked, x)) for x in advising]
        answer = verdict.answer(event.kind, states, [x for note in notes for x in note.advised])
        for note in notes if answer.advised else ():
            self._budgets.notes.advise(note, answer.advised)
        is_seen = can_tell and tracked is main  # what a subagent's hooks say is mostly hidden
        return answer.verdict._replace(notice=self._notice(main, covering) if is_seen else "")

    def check_charges(self, moves: Iterable[Move], now: Now) -> None:
        """Stop the runs and the turns that new charges have put under a spent budget."""
        recent = (move for move in moves if move.is_new_response and now.wall - move.at < RECENT)
        responses = Counter(move.payer.session for move in recent)
        for name, count in responses.items():
            if tracked := self._directory.get(name):
                covering = self._budgets.covering(tracked)
                self.unheld.note_responses(name, count, any(x.refuses for x in covering))
                self._stop_between_hooks(tracked, covering, now)

    def check_quota(self, now: Now) -> None:
        """Stop the turns under way that a new figure of quota has put under a spent budget."""
        if not self._budgets.any_limits_quota:
            return
        self._budgets.announce_quota(now)
        for tracked in self._directory:
            session = tracked.session
            if session.id in self._sessions.listed and session.activity.is_under_way:
                self._stop_between_hooks(tracked, self._budgets.covering(tracked), now)

    def prune(self) -> None:
        """Drop the sessions that have been forgotten."""
        self.stopped_turns.prune()
        self.unheld.prune()
        self._told_of_mistake.intersection_update(self._directory.ids())

    def _stop_between_hooks(self, tracked: Tracked, covering: list[BudgetStatus], now: Now) -> None:
        """Stop a session's run, or else interrupt its turn, if its work must stop."""
        self._stop_run(tracked, covering, now)
        if (opened := self._roster.current(tracked.session)) and opened.run.refuses:
            return  # its supervisor ends it
        if reason := self._reason(self._directory.main_of(tracked), covering):
            self.interrupts.soon(tracked, f"hydrad: {reason}")

    def _reason(self, main: Tracked, covering: list[BudgetStatus]) -> str:
        """Return why the work of a session and its subagents must stop; empty if it need not."""
        if spent := next((status for status in covering if status.refuses), None):
            return " ".join([*self._about_mistake(), self._message(spent.record)])
        return REASON if self.stopped_turns.is_requested(main) else ""

    def _stop_run(self, tracked: Tracked, covering: list[BudgetStatus], now: Now) -> None:
        """Stop a session's run if a budget is spent, and those above it if it covers all work.

        A run that can wait for the budget to renew is paused instead.
        """
        if (opened := self._roster.current(tracked.session)) is None or opened.run.refuses:
            return
        for budget, record in (status for status in covering if status.refuses):
            covers_all = budget.per != "session" and not (budget.project or budget.agent)
            runs, cause = opened.run.chain if covers_all else [opened.run], self._message(record)
            renews, which = to_seconds(record["resets_at"] or ""), (budget.name, record["session"])
            if renews and self._pauses.try_pause(runs, Pause("budget", renews), now, which):
                continue
            for run in runs:
                run.stop("budget", cause[0].lower() + cause[1:])
            self._runs.changed(opened, now)

    def _notice(self, main: Tracked, covering: list[BudgetStatus]) -> str:
        """Return what the person has not been told yet, and mark it as told."""
        news = []
        if self.mistake and main.session.id not in self._told_of_mistake:
            self._told_of_mistake.add(main.session.id)
            news += self._about_mistake()
        for budget, record in covering:
            note = self._budgets.note_for(budget, main.session.id)
            if note.told != record["state"]:
                self._budgets.notes.tell(note, record["state"])
                if record["state"] != "ok":
                    news.append(self._message(record))
        return f"hydrad: {' '.join(news)}" if news else ""

    def _about_mistake(self) -> list[str]:
        """Return a sentence on the refused settings, if they are refused."""
        if not self.mistake:
            return []
        outcome = "your last good budgets stay" if self._budgets else "no budget is being held"
        end = "" if self.mistake.endswith("?") else "."
        return [f"Your settings are refused, so {outcome}: {self.mistake}{end}"]

    def _advice(self, tracked: Tracked, status: BudgetStatus) -> dict[str, str]:
        """Return the facts that a budget with `advise` has for the model, by topic."""
        budget, record = status
        own = self._sessions.listed.get(tracked.session.id)
        facts = advice.about_session(own, None) if own else {}
        if record["state"] != "ok":
            facts[f"budget {budget.name}"] = rules.figures(record)
        return facts

    def _message(self, record: BudgetRecord) -> str:
        """Return a budget's message for a person, with its renewal in local time."""
        renews = None
        if resets_at := to_seconds(record["resets_at"] or ""):
            local = datetime.fromtimestamp(resets_at, self._budgets.zone)
            renews = f"at {local:%H:%M} on {local:%a} {local.day} {local:%b}"
        return rules.message(record, renews)
