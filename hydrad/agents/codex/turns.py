"""Digests of Codex's tool calls and of their results."""

import re

from msgspec import Raw
from msgspec.json import Decoder

from hydrad.agents.codex.scripts import script_waits
from hydrad.agents.shared.content import is_empty_text
from hydrad.agents.shared.tools import call_digest, result_digest, wait_digest
from hydrad.agents.shared.waits import can_wait, may_wait
from hydrad.sessions.observations import Tool
from hydrad.system import jsonl

ASKING_TOOLS = ("request_user_input",)

_CODE_MODE = "exec"  # the tool that runs a script, which calls the other tools
_LABELS = ("justification",)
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


def digest_of(name: str, arguments: Raw) -> int:
    """Return the digest of a tool call. `arguments` is usually JSON or a script inside a string."""
    text = bytes(arguments)
    if name == _CODE_MODE:
        if any(map(script_waits, jsonl.readable(_TEXT, [text]))):
            return wait_digest(name, text)
    elif b"justification" in text or (can_wait(name) and may_wait(text)):
        for unquoted in jsonl.readable(_TEXT, [text]):
            return call_digest(name, unquoted.encode(), _LABELS)
    return call_digest(name, text)


def tool_result(time: str, call: int, output: Raw) -> Tool:
    """Pair a call's digest with its result's. A script that failed has not waited for anything."""
    if call < 0 and _SCRIPT_FAILED in bytes(memoryview(output)[:_HEADER]):
        call = ~call
    return Tool(time, call, _digest_of_output(output), is_empty_text(output))


def _digest_of_output(output: Raw) -> int:
    view = memoryview(output)
    if last := _VOLATILE_LAST.search(view, max(len(view) - _HEADER, 0)):
        view = view[: last.start()]
    header, mark, rest = bytes(view[:_HEADER]).partition(b"Output:")
    start = _VOLATILE.sub(b"", header) + _VOLATILE_FIRST.sub(b"", rest) if mark else header
    return result_digest(view[_HEADER:], after=start)
