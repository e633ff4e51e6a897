"""The turns that `hydrad stop --session` has asked to end.

A request holds for one turn of a main session and its subagents. The next prompt is let through.
"""

from hydrad.daemon.sessions.directory import Directory
from hydrad.daemon.sessions.tracked import Tracked
from hydrad.protocol.hooks import HookEvent, HookKind

REASON = "This turn was stopped on request. The session can go on."


class StoppedTurns:
    def __init__(self, directory: Directory) -> None:
        self._directory = directory
        # The main sessions whose turn is to end, each with that turn's id once a hook has told it.
        self._requested: dict[str, str] = {}
        self._cut_short: set[str] = set()  # the main sessions whose latest turn a request has ended

    def __len__(self) -> int:
        return len(self._requested) + len(self._cut_short)

    def request(self, tracked: Tracked) -> bool:
        """End a session's turn at its next hook. Returns False if no turn is under way."""
        main = self._directory.main_of(tracked)
        family = self._directory.with_descendants(main)
        if is_under_way := any(each.session.activity.is_under_way for each in family):
            self._requested[main.session.id] = ""
        return is_under_way

    def is_requested(self, main: Tracked) -> bool:
        return main.session.id in self._requested

    def was_cut_short(self, session: str) -> bool:
        """Tell whether a request ended a main session's latest turn before its work was done."""
        return session in self._cut_short

    def before_hook(self, main: Tracked, event: HookEvent) -> None:
        """Drop a request if a hook of the main session shows that another turn has begun."""
        name = main.session.id
        if event.starts_turn:
            self._requested.pop(name, None)
            self._cut_short.discard(name)
        elif event.turn and self._requested.pop(name, None) in ("", event.turn):
            self._requested[name] = event.turn  # a turn can also begin with no prompt

    def after_hook(self, tracked: Tracked, event: HookEvent) -> None:
        """Note that a hook has met a request, and drop the request once the whole turn is over."""
        main = self._directory.main_of(tracked)
        if not self.is_requested(main):
            return
        name = main.session.id
        subagents = self._directory.descendants(name)
        if event.kind not in (HookKind.TURN_ENDED, HookKind.EXITED) or tracked is not main:
            self._cut_short.add(name)
        elif not any(each.session.activity.is_under_way for each in subagents):
            del self._requested[name]

    def prune(self) -> None:
        """Drop the sessions that have been forgotten."""
        self._requested = {x: turn for x, turn in self._requested.items() if x in self._directory}
        self._cut_short.intersection_update(self._directory.ids())
