"""What Codex's rows say of the account's quota, and of when a usage limit ends."""

import os
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Annotated

from msgspec import Meta, Struct

from hydrad.agents.shared.api_errors import classify, reset_time, turn_after
from hydrad.protocol.bounds import Count, EpochSeconds, Name
from hydrad.protocol.records import ErrorName
from hydrad.sessions.observations import Quota, Turn
from hydrad.system.times import to_seconds, to_text

_MOST_WINDOWS = 16
_WINDOWS = {300: "five_hour", 10_080: "seven_day"}  # by minutes, and as Claude Code names them
# As in "try again at 7:13 PM", or "at Jan 5th, 2027 7:13 PM" for another day. The time is local.
_TRY_AGAIN = re.compile(r"ry again at (?:(\w{3} \d\d?)\w\w(, \d{4}) )?(\d\d?:\d\d [AP]M)")
_LOCAL_START = re.compile(r"rollout-(\d{4}-\d\d-\d\dT\d\d)-(\d\d)-(\d\d)")
_ZONE_STEP = 900  # seconds; every time zone is a whole number of these from UTC
_FARTHEST_ZONE = 14 * 3600
_USAGE_LIMIT = "usage_limit_exceeded"
# The client gives missing credit that code too, with one of these messages.
_NO_CREDIT = re.compile(r"plan and billing details|out of credits")
_KINDS: dict[str, ErrorName] = {  # by its other codes
    "rate_limit_exceeded": "rate_limit",
    "server_overloaded": "overloaded",
    "internal_server_error": "overloaded",
    "http_connection_failed": "network",
    "response_stream_connection_failed": "network",
    "response_stream_disconnected": "network",
    "unauthorized": "auth",
}


class Window(Struct, gc=False):
    used_percent: Annotated[float, Meta(ge=0, le=10**6)] | None = None
    window_minutes: Count | None = None
    resets_at: EpochSeconds | None = None


class RateLimits(Struct, gc=False):
    limit_id: Name | None = None
    primary: Window | None = None
    secondary: Window | None = None


class Limits(Struct, gc=False):
    """The latest figures of each window. The snapshot that comes with a refusal often has none."""

    windows: dict[str, Window] = {}
    latest: RateLimits | None = None  # most snapshots repeat the one before
    local_start: float | None = None  # the time in the file's name, read as if it were UTC
    utc_offset: int | None = None  # of the client's clock, in seconds

    def note_file(self, path: str) -> None:
        if found := _LOCAL_START.match(os.path.basename(path)):
            self.local_start = to_seconds(f"{':'.join(found.groups())}Z")

    def note_start(self, time: str) -> None:
        """Work out the client's time zone from the time of the file's first `session_meta`."""
        if self.local_start and (start := to_seconds(time)):
            offset = round((self.local_start - start) / _ZONE_STEP) * _ZONE_STEP
            self.utc_offset = offset if abs(offset) <= _FARTHEST_ZONE else None
        self.local_start = None

    def update(self, time: str, snapshot: RateLimits) -> Sequence[Quota]:
        """Take in a snapshot, and return the windows that it has changed."""
        if snapshot == self.latest:
            return ()
        self.latest = snapshot
        scope = "" if snapshot.limit_id in (None, "codex") else f"{snapshot.limit_id}:"
        changed = []
        for rank, window in ("primary", snapshot.primary), ("secondary", snapshot.secondary):
            if window is None or window.used_percent is None:
                continue
            minutes = window.window_minutes
            name = scope + (_WINDOWS.get(minutes, f"{minutes}_minute") if minutes else rank)
            if self.windows.get(name) != window:
                self.windows[name] = window
                resets_at = to_text(window.resets_at) if window.resets_at else None
                changed.append(Quota(time, name, window.used_percent, resets_at))
        while len(self.windows) > _MOST_WINDOWS:
            del self.windows[next(iter(self.windows))]
        return changed

    def drop_expired(self, time: str) -> None:
        """Forget the windows that have reset by `time`: their figures explain no later refusal."""
        if self.windows:
            now = to_seconds(time) or 0
            kept = ((k, v) for k, v in self.windows.items() if not 0 < (v.resets_at or 0) <= now)
            self.windows, self.latest = dict(kept), None

    def ending(self, time: str, error: object) -> Turn:
        """Return the state in which a `task_complete` row with this `error` leaves the turn."""
        if not error:
            return Turn(time, "ready")
        fields = error if isinstance(error, dict) else {"message": error}
        message = str(fields.get("message"))
        if (kind := _kind_of(fields.get("codex_error_info"), message)) != "usage_limit":
            return turn_after(time, kind)
        if fields.get("codex_error_info") != _USAGE_LIMIT:
            return turn_after(time, kind, message)  # a gateway's, which no window explains
        reset = self._reset(to_seconds(time) or 0, message)
        return Turn(time, "limited", to_text(reset) if reset else reset_time(message, time))

    def _reset(self, now: float, message: str) -> float | None:
        """Return when the limit ends: as the error says, or else when every full window resets."""
        resets = [
            (window.resets_at, window.used_percent or 0)
            for window in self.windows.values()
            if window.resets_at
        ]
        if minute := self._minute_in(message, now):
            # A window may have the exact second. The minute's last one is never too early.
            return max((at for at, _ in resets if 0 <= at - minute < 60), default=minute + 59)
        return max((at for at, used in resets if used >= 100), default=None)

    def _minute_in(self, message: str, now: float) -> float | None:
        if self.utc_offset is None or not (found := _TRY_AGAIN.search(message)):
            return None
        day, year, clock = found.groups()
        today = datetime.fromtimestamp(now + self.utc_offset, UTC).strftime("%b %d, %Y")
        try:
            local = datetime.strptime(
                f"{day + year if day else today} {clock}", "%b %d, %Y %I:%M %p"
            )
        except ValueError:
            return None
        as_if_utc = to_seconds(f"{local.isoformat()}Z")
        return as_if_utc - self.utc_offset if as_if_utc else None


def _kind_of(info: object, message: str) -> ErrorName:
    """Return the kind of an error. `info` is its code, or maps the code to its HTTP status."""
    if info == _USAGE_LIMIT:
        return "billing" if _NO_CREDIT.search(message) else "usage_limit"
    code, details = next(iter(info.items())) if info and isinstance(info, dict) else (info, None)
    status = details.get("http_status_code") if isinstance(details, dict) else None
    if isinstance(status, int) and status >= 400:
        return classify(message, status)
    kind = classify(message)
    return _KINDS.get(str(code), kind) if kind == "other" else kind
