"""When each session last moved, its subagents included, and so which ones are stalled."""

from hydrad.daemon.sessions.directory import Directory
from hydrad.daemon.sessions.streams import Streams
from hydrad.daemon.sessions.tracked import Tracked
from hydrad.sessions.lifecycle import FINAL
from hydrad.sessions.observations import Turn
from hydrad.system.times import Now, to_seconds, to_text


class StallDetector:
    def __init__(self, directory: Directory, streams: Streams) -> None:
        self._directory, self._streams, self._stall_after = directory, streams, 0.0

    def configure(self, stall_after: float) -> None:
        self._stall_after = stall_after

    def last_moved_at(self, tracked: Tracked, now: Now) -> float | None:
        """Return when a session that is read to its end last moved. None if it has no activity."""
        session = tracked.session
        if session.activity.name is None:
            return None
        if tracked.life.is_announcing:
            return tracked.life.moved_at
        logged = session.activity.logged  # history is dated by its rows
        times = session.updated_at, logged.time if logged else ""
        return now.steady_of(max(to_seconds(time) or 0 for time in times))

    def moved(self, tracked: Tracked, at: float, now: Now) -> list[Tracked]:
        """Note progress, on the steady clock. Returns the sessions whose activity it may change."""
        life, ancestors = tracked.life, list(self._directory.ancestors(tracked.session))
        life.moved(at)
        self._judge(tracked, now)
        for parent in ancestors:
            parent.life.moved(life.moved_at)
            parent.life.showed_life(life.moved_at)
            self._hear_subagent(parent, tracked.session.id, _is_waiting(tracked), now)
            self._judge(parent, now)
        return [tracked, *ancestors]

    def check(self, tracked: Tracked, now: Now) -> bool:
        """Let time pass for a session. Returns True if its activity may have changed."""
        activity = tracked.session.activity
        if activity.awaits_row:
            activity.stop_awaiting_row(now)
        elif activity.asking_subagent and self._is_over(activity.asking_subagent):
            self._hear_subagent(tracked, activity.asking_subagent, False, now)
        elif activity.name is None or activity.is_still == self._is_still(tracked, now):
            return False
        self._judge(tracked, now)
        return True

    def _hear_subagent(self, parent: Tracked, name: str, is_waiting: bool, now: Now) -> None:
        """Tell a parent whether a subagent waits. When one has its answer, another may not."""
        activity = parent.session.activity
        if name == activity.asking_subagent and not is_waiting:
            others = self._directory.descendants(parent.session.id)
            if other := next(filter(_is_waiting, others), None):
                name, is_waiting = other.session.id, True
        activity.hear_subagent(name, is_waiting, now.text)

    def _judge(self, tracked: Tracked, now: Now) -> None:
        """Mark a session as silent for too long, or as moving again."""
        activity, moved_at = tracked.session.activity, tracked.life.moved_at
        if not self._is_still(tracked, now):
            if activity.is_still:
                activity.moved(to_text(now.wall_of(moved_at)))
        elif not activity.is_still and self._is_all_read(tracked):
            since = to_text(max(now.wall_of(moved_at + self._stall_after), 0))
            if self._was_abandoned(tracked):
                activity.read_turn(Turn(since, "ready"))
            activity.fell_still(since)

    def _is_still(self, tracked: Tracked, now: Now) -> bool:
        return now.steady - tracked.life.moved_at >= self._stall_after

    def _is_all_read(self, tracked: Tracked) -> bool:
        """Tell whether no file is left unread that might show the session to have moved."""
        if not self._streams.all_found.is_set():
            return False
        if tracked.stream and tracked.stream.read_to_end is None:
            return False
        family = self._directory.with_descendants(tracked)
        return not any(self._streams.is_behind(member.stream) for member in family)

    def _was_abandoned(self, tracked: Tracked) -> bool:
        """Tell whether a subagent was interrupted: it seems to work, but its client is idle."""
        ancestors = self._directory.ancestors(tracked.session)
        processes = (parent.session.activity.process for parent in ancestors)
        is_at_rest = any(turn and turn.state == "ready" for turn in processes)
        return is_at_rest and tracked.session.activity.name in ("working", "looping")

    def _is_over(self, session: str) -> bool:
        tracked = self._directory.get(session)
        return tracked is None or tracked.life.phase in FINAL


def _is_waiting(tracked: Tracked) -> bool:
    return tracked.session.activity.name == "waiting" and tracked.life.phase not in FINAL
