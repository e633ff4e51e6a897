"""Where OpenCode's database is, and how its log is read.

Only `event`, `session`, `message` and `part` are queried: the file holds credentials too.
"""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from hydrad.agents.interface.launching import Floor
from hydrad.agents.interface.reading import Database
from hydrad.agents.opencode.catalogue import EXTRA_FILE, EXTRA_FOLDER

FLOOR = Floor("OpenCode", "1.18.33", "may keep no log of its events, which hydrad reads")
IN_MEMORY = ":memory:"

# A build from source or Nix names the file after its channel, as in `opencode-local.db`.
_ANY_CHANNEL = re.compile(r"opencode(?:-[\w.-]+)?\.db")
_RECENT = "FROM session WHERE time_updated >= ? * 1000 ORDER BY time_created DESC"
_LOG = "SELECT rowid, CAST(id AS TEXT), aggregate_id FROM event"
# A session that is older than the log has no event that says whose it is, so its own row does.
_ABOVE = """
WITH RECURSIVE above(id, parent_id) AS (
    SELECT id, parent_id FROM session WHERE id = :session
    UNION SELECT session.id, session.parent_id
    FROM session JOIN above ON session.id = above.parent_id
)"""
_OWNER = """(
    SELECT json_object(
        'id', id, 'began', time_created, 'cwd', directory, 'version', version,
        'root', coalesce((SELECT id FROM above WHERE parent_id IS NULL), parent_id)
    ) FROM session WHERE id = :session
)"""
_ROWS = f"""{_ABOVE}
SELECT rowid, seq, '{{"type":' || json_quote(type) || ',"session":' || {_OWNER}
    || ',"data":' || data || '}}'
FROM event WHERE aggregate_id = :session AND seq >= :number AND typeof(seq) = 'integer'
AND EXISTS (SELECT 1 FROM session WHERE id = :session) ORDER BY seq
"""
# Releases from before the log kept only the latest form of each message and part. This makes the
# two events that a response's usage needs from them: its message, and the end of its step.
_UNLOGGED_ROWS = f"""{_ABOVE}, ends AS (
    SELECT id, message_id, time_created, data FROM part
    WHERE session_id = :session AND instr(data, '"step-finish"') AND json_valid(data)
    AND id NOT IN (
        SELECT coalesce(json_extract(data, '$.part.id'), '') FROM event
        WHERE aggregate_id = :session AND instr(data, '"step-finish"') AND json_valid(data)
    )
), events(type, data, created, message, number) AS (
    SELECT 'message.updated.1', json_object('info', json_set(data, '$.id', id)), time_created, id, 0
    FROM message WHERE id IN (SELECT message_id FROM ends) AND json_valid(data)
    UNION ALL
    SELECT 'message.part.updated.1', json_object(
        'part', json_set(ends.data, '$.id', ends.id, '$.messageID', message_id),
        'time', ends.time_created
    ), message.time_created, message_id, 1
    FROM ends JOIN message ON message.id = message_id
)
SELECT 0, 0, '{{"type":"' || type || '","session":' || {_OWNER} || ',"data":' || data || '}}'
FROM events ORDER BY created, message, number
"""


class EventLog(Database):
    changes = f"{_LOG} WHERE rowid >= ? ORDER BY rowid"
    last_change = f"{_LOG} ORDER BY rowid DESC LIMIT 1"
    recent = f"SELECT id {_RECENT}"
    releases = f"SELECT id, CAST(version AS TEXT) {_RECENT}"
    rows = _ROWS
    session = "SELECT 1 FROM session WHERE id = ?"
    unlogged_rows = _UNLOGGED_ROWS
    empty_log = "CREATE TEMP TABLE event (id, aggregate_id, seq, type, data)"
    variables = "XDG_DATA_HOME", "OPENCODE_DB", EXTRA_FILE, EXTRA_FOLDER

    @property
    def file_name(self) -> str:
        return database_path(os.environ).name

    def matches(self, file_name: str) -> bool:
        return bool(_ANY_CHANNEL.fullmatch(file_name)) or super().matches(file_name)

    def old_release(self, version: str) -> str:
        return f"OpenCode {version}, which logged no events" if FLOOR.complaint(version) else ""

    def root(self, home: Path, environ: Mapping[str, str]) -> Path:
        return database_path(environ).parent


def database_path(environment: Mapping[str, str]) -> Path:
    data = environment.get("XDG_DATA_HOME") or f"{environment.get('HOME') or '~'}/.local/share"
    name = environment.get("OPENCODE_DB") or "opencode.db"
    return Path(os.path.abspath(os.path.expanduser(Path(data, "opencode", name))))
