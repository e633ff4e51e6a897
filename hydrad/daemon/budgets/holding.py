"""Holding sessions to their standing budgets: the verdict on a hook, and what no hook can hold."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime

from hydrad.budget import standing as rules
from hydrad.budget import verdict
from hydrad.budget.verdict import AFTER_TOOLS, BudgetState
from hydrad.daemon.budgets.budgets import Budgets, Standing
from hydrad.daemon.budgets.interrupts import Interrupts
from hydrad.daemon.runs.pauses import Pauses
from hydrad.daemon.runs.registry import Runs
from hydrad.daemon.runs.roster import Roster
from hydrad.daemon.sessions.directory import Directory
from hydrad.daemon.sessions.sessions import Sessions
from hydrad.daemon.sessions.tracked import Tracked
from hydrad.history.charge_book import Move
from hydrad.protocol.hooks import HookEvent, HookKind, Verdict, hold
from hydrad.protocol.records import BudgetRecord
from hydrad.runs import advice
from hydrad.runs.phases import Pause
from hydrad.sessions.lifecycle import FINAL
from hydrad.system.health import Problem
from hydrad.system.times import Now, to_seconds

RESPONSES_IN_FLIGHT = 2  # that a hooked session can still be charged for once a budget is spent
STEPS_TO_WRITE = 3  # after so many, a session that still has no transcript is taken to keep none
RECENT = 300.0  # seconds; an older response is history, and no sign of work that goes on
STOPPED = "This turn was stopped on request. The session can go on."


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
        self.interrupts = Interrupts(budgets, directory)
        # The main sessions whose turn is to end, each with that turn's id once a hook has told it.
        self._stopped: dict[str, str] = {}
        self._overspent: Counter[str] = Counter()  # by session: responses under a spent budget
        self._steps_without_file: Counter[str] = Counter()  # by main session
        self.mistake: str | None = None  # why settings that have budgets are refused
        self._told_of_mistake: set[str] = set()  # main sessions

    def has_a_say(self) -> bool:
        return bool(self._budgets or self._stopped or self.mistake)

    def note_mistake(self, mistake: str | None) -> None:
        """Have people told why their budgets are not as they wrote them, or no longer told."""
        if mistake != self.mistake:
            self.mistake, self._told_of_mistake = mistake, set()

    def stop_turn(self, tracked: Tracked) -> bool:
        """End a session's turn at its next hook. Returns False if no turn is under way."""
        main = self._budgets.main_of(tracked)
        family = self._directory.with_descendants(main)
        if is_under_way := any(each.session.activity.is_under_way for each in family):
            self._stopped[main.session.id] = ""
        return is_under_way

    def verdict(self, tracked: Tracked, event: HookEvent, can_tell: bool, now: Now) -> Verdict:
        """Answer a hook. `can_tell` is whether its client would show the person a notice."""
        main = self._budgets.main_of(tracked)
        if tracked is main and event.starts_turn:
            self._stopped.pop(main.session.id, None)
            self._budgets.note_prompt(main, now.wall)
        elif tracked is main and event.turn:
            self._forget_stop_of_other_turn(main, event.turn)
        self._budgets.update([main], now)
        covering = self._budgets.covering(tracked)
        if covering and event.kind in AFTER_TOOLS and not _has_file(main):
            self._steps_without_file[main.session.id] += 1
        self._stop_run(tracked, covering, now)
        reason = self._reason(main, covering)
        if event.kind in (HookKind.TURN_ENDED, HookKind.EXITED) and tracked is main:
            self._forget_stop_if_at_rest(main)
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

    def keeps_no_transcript(self, main: Tracked) -> bool:
        """Tell whether a session's hooks show work that no file does, and so no budget counts."""
        return self._steps_without_file[main.session.id] >= STEPS_TO_WRITE and not _has_file(main)

    def check(self, moves: Iterable[Move], now: Now) -> None:
        """Stop the runs that new charges have put under a spent budget, and note who goes on."""
        recent = (move for move in moves if move.is_new_response and now.wall - move.at < RECENT)
        responses = Counter(move.payer.session for move in recent)
        for name, count in responses.items():
            if tracked := self._directory.get(name):
                covering = self._budgets.covering(tracked)
                self._stop_run(tracked, covering, now)
                if any(standing.refuses for standing in covering):
                    self._overspent[name] += count
                else:
                    self._overspent.pop(name, None)
                if why := self._why_held(tracked, covering):
                    self.interrupts.soon(tracked, why)

    def check_quota(self, now: Now) -> None:
        """Stop the turns under way that a new figure of quota has put under a spent budget."""
        if not self._budgets.limit_quota:
            return
        self._budgets.announce_quota(now)
        for tracked in self._directory:
            if (
                tracked.session.id in self._sessions.listed
                and tracked.session.activity.is_under_way
            ):
                covering = self._budgets.covering(tracked)
                self._stop_run(tracked, covering, now)
                if why := self._why_held(tracked, covering):
                    self.interrupts.soon(tracked, why)

    def problems(self) -> list[Problem]:
        """Return a problem for each live session that spends past a limit."""
        found = []
        for name, responses in list(self._overspent.items()):
            tracked = self._directory.get(name) if name in self._sessions.listed else None
            spent = [x for x in self._budgets.covering(tracked) if x.refuses] if tracked else []
            if tracked is None or not spent:
                del self._overspent[name]
                continue
            is_hooked = self._budgets.main_of(tracked).session.crosscheck.heard_since > 0
            if responses > RESPONSES_IN_FLIGHT or not is_hooked:
                why = "its hooks have not stopped it" if is_hooked else "it calls no hooks"
                message = f"session {name} has spent past the budget {spent[0].budget.name}: {why}"
                found.append(Problem("unheld", message))
        return found + self._uncounted() + self._unseen_quotas()

    def _uncounted(self) -> list[Problem]:
        return [
            Problem(
                "unheld", f"session {main.session.id} keeps no transcript, so it is not counted"
            )
            for main in map(self._directory.get, self._steps_without_file if self._budgets else ())
            if main and main.life.phase not in FINAL and self.keeps_no_transcript(main)
        ]

    def _unseen_quotas(self) -> list[Problem]:
        live = map(self._directory.get, self._sessions.listed if self._budgets.limit_quota else ())
        return [
            Problem("unheld", f"session {main.session.id}: {why}")
            for main in live
            if main and not main.session.parent and (why := self._budgets.why_quota_is_unseen(main))
        ]

    def prune(self) -> None:
        self._stopped = {x: turn for x, turn in self._stopped.items() if x in self._directory}
        self._told_of_mistake.intersection_update(self._directory.ids())
        for name in self._steps_without_file.keys() - self._directory.ids():
            del self._steps_without_file[name]

    def _why_held(self, tracked: Tracked, covering: list[Standing]) -> str:
        """Return why a session's turn must be interrupted, if it must. A run ends its own."""
        if (opened := self._roster.current(tracked.session)) and opened.run.refuses:
            return ""
        reason = self._reason(self._budgets.main_of(tracked), covering)
        return reason and f"hydrad: {reason}"

    def _reason(self, main: Tracked, covering: list[Standing]) -> str:
        """Return why the work of a session and its subagents must stop; empty if it need not."""
        if spent := next((standing for standing in covering if standing.refuses), None):
            return " ".join([*self._about_mistake(), self._message(spent.record)])
        return STOPPED if main.session.id in self._stopped else ""

    def _forget_stop_of_other_turn(self, main: Tracked, turn: str) -> None:
        """Keep a stop to one turn, also where the next begins with no prompt."""
        if self._stopped.pop(main.session.id, None) in ("", turn):
            self._stopped[main.session.id] = turn

    def _forget_stop_if_at_rest(self, main: Tracked) -> None:
        subagents = self._directory.descendants(main.session.id)
        if not any(each.session.activity.is_under_way for each in subagents):
            self._stopped.pop(main.session.id, None)

    def _stop_run(self, tracked: Tracked, covering: list[Standing], now: Now) -> None:
        """Stop a session's run if a budget is spent, and those above it if it covers all work.

        A run that can wait for the budget to renew is paused instead.
        """
        if (opened := self._roster.current(tracked.session)) is None or opened.run.refuses:
            return
        for budget, record in (standing for standing in covering if standing.refuses):
            covers_all = budget.per != "session" and not (budget.project or budget.agent)
            runs, cause = opened.run.chain if covers_all else [opened.run], self._message(record)
            renews, which = to_seconds(record["resets_at"] or ""), (budget.name, record["session"])
            if renews and self._pauses.try_pause(runs, Pause("budget", renews), now, which):
                continue
            for run in runs:
                run.stop("budget", cause[0].lower() + cause[1:])
            self._runs.changed(opened, now)

    def _notice(self, main: Tracked, covering: list[Standing]) -> str:
        """Return what the person has not been told yet, and note that they have."""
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

    def _advice(self, tracked: Tracked, standing: Standing) -> dict[str, str]:
        budget, record = standing
        own = self._sessions.listed.get(tracked.session.id)
        facts = advice.about_session(own, None) if own else {}
        if record["state"] != "ok":
            facts[f"budget {budget.name}"] = rules.figures(record)
        return facts

    def _message(self, record: BudgetRecord) -> str:
        renews = None
        if resets_at := to_seconds(record["resets_at"] or ""):
            local = datetime.fromtimestamp(resets_at, self._budgets.zone)
            renews = f"at {local:%H:%M} on {local:%a} {local.day} {local:%b}"
        return rules.message(record, renews)


def _has_file(tracked: Tracked) -> bool:
    return tracked.stream is not None and tracked.stream.existed
