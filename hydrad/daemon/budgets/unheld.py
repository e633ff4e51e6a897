"""Finding the sessions that a standing budget cannot hold, for the health problem `unheld`.

Such a session spends past a limit, keeps no transcript, or draws on a quota that cannot be seen.
"""

from collections import Counter

from hydrad.daemon.budgets.budgets import Budgets
from hydrad.daemon.sessions.directory import Directory
from hydrad.daemon.sessions.sessions import Sessions
from hydrad.daemon.sessions.tracked import Tracked
from hydrad.sessions.lifecycle import FINAL
from hydrad.system.health import Problem

RESPONSES_IN_FLIGHT = 2  # that a hooked session can still be charged for once a budget is spent
STEPS_TO_WRITE = 3  # after so many, a session that still has no transcript is taken to keep none


class Unheld:
    def __init__(self, budgets: Budgets, directory: Directory, sessions: Sessions) -> None:
        self._budgets, self._directory, self._sessions = budgets, directory, sessions
        self._overspent: Counter[str] = Counter()  # by session: responses under a spent budget
        self._steps_without_file: Counter[str] = Counter()  # by main session

    def note_responses(self, session: str, count: int, is_spent: bool) -> None:
        """Count a session's new responses under a spent budget, or reset that count."""
        if is_spent:
            self._overspent[session] += count
        else:
            self._overspent.pop(session, None)

    def note_step(self, main: Tracked) -> None:
        """Count a step that a hook has shown, if the session has no transcript yet."""
        if not _has_file(main):
            self._steps_without_file[main.session.id] += 1

    def keeps_no_transcript(self, main: Tracked) -> bool:
        """Tell whether a session works without a transcript, so that no budget counts its spend."""
        return self._steps_without_file[main.session.id] >= STEPS_TO_WRITE and not _has_file(main)

    def problems(self) -> list[Problem]:
        messages = *self._overspending(), *self._without_transcript(), *self._with_unseen_quota()
        return [Problem("unheld", message) for message in messages]

    def prune(self) -> None:
        """Drop the sessions that have been forgotten."""
        for name in self._steps_without_file.keys() - self._directory.ids():
            del self._steps_without_file[name]

    def _overspending(self) -> list[str]:
        found = []
        for name, responses in list(self._overspent.items()):
            tracked = self._directory.get(name) if name in self._sessions.listed else None
            spent = [x for x in self._budgets.covering(tracked) if x.refuses] if tracked else []
            if tracked is None or not spent:
                del self._overspent[name]
                continue
            is_hooked = self._directory.main_of(tracked).session.crosscheck.heard_since > 0
            if responses > RESPONSES_IN_FLIGHT or not is_hooked:
                why = "its hooks have not stopped it" if is_hooked else "it calls no hooks"
                budget = spent[0].budget.name
                found.append(f"session {name} has spent past the budget {budget}: {why}")
        return found

    def _without_transcript(self) -> list[str]:
        return [
            f"session {main.session.id} keeps no transcript, so it is not counted"
            for main in map(self._directory.get, self._steps_without_file if self._budgets else ())
            if main and main.life.phase not in FINAL and self.keeps_no_transcript(main)
        ]

    def _with_unseen_quota(self) -> list[str]:
        if not self._budgets.any_limits_quota:
            return []
        live = map(self._directory.get, self._sessions.listed)
        return [
            f"session {main.session.id}: {why}"
            for main in live
            if main and not main.session.parent and (why := self._budgets.why_quota_is_unseen(main))
        ]


def _has_file(tracked: Tracked) -> bool:
    return tracked.stream is not None and tracked.stream.existed
