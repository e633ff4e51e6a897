"""Old versions' files for side calls, such as `/btw`, which start with a copy of the conversation.

No field marks the copied rows. They are those that the parent's transcript has too.
"""

import re
from contextlib import suppress

from msgspec.json import Decoder

from hydrad.agents.claude_code.rows import Message, Row
from hydrad.agents.claude_code.turns import INTERRUPTED
from hydrad.system import files, jsonl

# Such as `agent-aside_question-3d.jsonl`. An ordinary subagent's id has no label.
_SIDE_FILE = re.compile(
    r"(?:(.*)/subagents/|.*/)?agent-a(?:compact|[a-z]+_[a-z_]+)-[0-9a-f]+\.jsonl"
)
_ROW = Decoder(Row)


def is_side_file(path: str) -> bool:
    return _SIDE_FILE.fullmatch(path) is not None


def parent_file(path: str) -> str | None:
    found = _SIDE_FILE.fullmatch(path)
    return f"{found[1]}.jsonl" if found and found[1] else None


def last_prompt_time(path: str) -> str | None:
    """Return the time of the file's last prompt, which in a whole file is the side call's own."""
    for row in jsonl.readable(_ROW, reversed(files.tail(path))):
        if row.type == "user" and isinstance(row.message, Message) and not row.is_meta:
            content = row.message.content or ""
            if isinstance(content, str) or not any(
                block.type == "tool_result" or INTERRUPTED.encode() in bytes(block.text)
                for block in content
            ):
                return row.timestamp
    return None


def has_row(path: str, uuid: str | None) -> bool:
    """Return whether the transcript at `path` has the row `uuid`; False if it cannot be read."""
    if not uuid:
        return False
    wanted = uuid.encode()
    with suppress(OSError, ValueError), open(files.open_regular(path)[0], "rb") as file:
        rows = jsonl.readable(_ROW, (line for line in file if wanted in line))
        return any(row.uuid == uuid for row in rows)
    return False
