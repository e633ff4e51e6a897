"""What Codex's rows say of the turn, of its tool calls, and of the account's quota."""

import re
from typing import Annotated

from msgspec import Meta, Raw, Struct
from msgspec.json import Decoder

from hydrad.agents.codex.scripts import script_waits
from hydrad.agents.tools import call_digest, result_digest, wait_digest
from hydrad.agents.waits import may_wait
from hydrad.protocol.bounds import Count, EpochSeconds, Name
from hydrad.sessions.observations import Quota, Tool, Turn
from hydrad.system import jsonl
from hydrad.system.times import to_text

ASKING_TOOLS = ("request_user_input",)

_CODE_MODE = "exec"  # the tool that runs a script, which calls the other tools
_LABELS = ("justification",)
_WINDOWS = {300: "five_hour", 10_080: "seven_day"}  # by minutes, and as Claude Code names them
# A command's output starts with facts that differ each time. One that is still running keeps its
# chunk's id, so that polling it is no loop.
_HEADER = 300  # bytes
_VOLATILE = re.compile(
    rb"Chunk ID: \w+(?=\\nWall time: [\d.]+ seconds\\nProcess exited)|Wall time:? [\d.]+ seconds"
)
# The same facts as JSON: first in what a script prints, and last in an old client's output.
_VOLATILE_FIRST = re.compile(
    rb'\\"chunk_id\\":\\"\w+\\",\\"wall_time_seconds\\":[\d.e-]+(?=,\\"exit_code\\")'
)
_VOLATILE_LAST = re.compile(rb'\\"duration_seconds\\":[\d.]+\}\}"$')
_SCRIPT_FAILED = b'"Script failed'
_TEXT = Decoder(str)


class Window(Struct, gc=False):
    used_percent: Annotated[float, Meta(ge=0, le=10**6)] | None = None
    window_minutes: Count | None = None
    resets_at: EpochSeconds | None = None


class RateLimits(Struct, gc=False):
    limit_id: Name | None = None
    primary: Window | None = None
    secondary: Window | None = None

    def quotas(self, time: str) -> list[Quota]:
        scope = "" if self.limit_id in (None, "codex") else f"{self.limit_id}:"
        found = []
        for rank, window in ("primary", self.primary), ("secondary", self.secondary):
            if window and window.used_percent is not None:
                minutes = window.window_minutes
                name = _WINDOWS.get(minutes, f"{minutes}_minute") if minutes else rank
                resets_at = to_text(window.resets_at) if window.resets_at else None
                found.append(Quota(time, scope + name, window.used_percent, resets_at))
        return found


def ending(time: str, error: object, limits: RateLimits | None) -> Turn:
    """From a `task_complete` row, and the latest limits before it."""
    if not error:
        return Turn(time, "ready")
    if not isinstance(error, dict) or error.get("codex_error_info") != "usage_limit_exceeded":
        return Turn(time, "failed")
    quotas = limits.quotas(time) if limits else []
    resets = [quota.resets_at for quota in quotas if quota.used_pct >= 100 and quota.resets_at]
    return Turn(time, "limited", max(resets, default=None))


def digest_of(name: str, arguments: Raw) -> int:
    """Return the digest of a tool call. `arguments` is usually JSON or a script inside a string."""
    text = bytes(arguments)
    if name == _CODE_MODE:
        if any(map(script_waits, jsonl.readable(_TEXT, [text]))):
            return wait_digest(name, text)
    elif b"justification" in text or may_wait(text):
        for unquoted in jsonl.readable(_TEXT, [text]):
            return call_digest(name, unquoted.encode(), _LABELS)
    return call_digest(name, text)


def tool_result(time: str, call: int, output: Raw) -> Tool:
    """Pair a call's digest with its result's. A script that failed has not waited for anything."""
    if call < 0 and _SCRIPT_FAILED in bytes(memoryview(output)[:_HEADER]):
        call = ~call
    return Tool(time, call, _digest_of_output(output))


def _digest_of_output(output: Raw) -> int:
    view = memoryview(output)
    if last := _VOLATILE_LAST.search(view, max(len(view) - _HEADER, 0)):
        view = view[: last.start()]
    header, mark, rest = bytes(view[:_HEADER]).partition(b"Output:")
    start = _VOLATILE.sub(b"", header) + _VOLATILE_FIRST.sub(b"", rest) if mark else header
    return result_digest(view[_HEADER:], after=start)
