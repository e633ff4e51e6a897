"""Reading stored format 1: a checkpoint in `state.json`, and the journals beside it."""

import base64
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Raw, Struct
from msgspec.json import Decoder, decode, encode
from msgspec.structs import fields

from hydrad.agents import AGENTS
from hydrad.protocol.records import ModeName, mode_risk
from hydrad.store.migrations import journals
from hydrad.store.migrations.version2 import Key
from hydrad.system import jsonl
from hydrad.system.times import to_seconds, to_text

Entries = Iterator[tuple[Key, object]]

UNREADABLE = b"?"  # stands for an entry that cannot be converted, and is then reported as lost

_MODES: tuple[ModeName, ...] = "normal", "compact", "caution", "warning", "critical", "emergency"
_COPIED = (
    *("agent", "parent", "run", "cwd", "path", "used", "pct", "source", "history", "risk"),
    *("forecast", "updated_at"),
)


class _Checkpoint(Struct):
    epoch: str | None = None
    seq: int = 0
    journal: int = 0  # the first journal that is newer than it
    sessions: dict[str, Raw] = {}
    runs: dict[str, Raw] = {}
    models: list[Raw] = []


class _Note(Struct):
    table: str
    key: str
    value: Raw


def convert(folder: Path, checkpoint: bytes) -> dict[Key, bytes]:
    """Return the same state as entries of format 2. Raises one of `jsonl.UNREADABLE`."""
    saved, is_whole = _checkpoint(checkpoint)
    latest = {"sessions": dict(saved.sessions), "runs": dict(saved.runs)}
    for journal in journals(folder):
        if int(journal.suffix[1:]) >= saved.journal:
            with suppress(OSError), journal.open("rb") as file:
                for note in jsonl.readable(Decoder(_Note), file):
                    latest.get(note.table, {})[note.key] = note.value
    position = encode({"epoch": saved.epoch, "seq": saved.seq})
    entries = {Key("position"): position} if saved.epoch else {}
    if not is_whole:
        entries[Key("position")] = UNREADABLE

    def add(key: Key, translate: Callable[..., Entries], *stored: Raw | None) -> None:
        try:
            values = [value and decode(value) for value in stored]
            if values[0] is not None:  # else a journal has removed it
                entries.update({key: encode(value) for key, value in translate(*values)})
        except (*jsonl.UNREADABLE, LookupError, TypeError, AttributeError):
            entries[key] = UNREADABLE

    for name, value in latest["sessions"].items():
        add(Key("session", name), _session, value, saved.sessions.get(name))
    for name, value in latest["runs"].items():
        add(Key("run", name), _run, value, saved.runs.get(name))
    for number, value in enumerate(saved.models):
        add(Key("model", str(number)), _model, value)
    return entries


def _checkpoint(data: bytes) -> tuple[_Checkpoint, bool]:
    """Return the fields that can be read, and whether that is all of them."""
    saved, is_whole, given = _Checkpoint(), True, decode(data, type=dict[str, Raw])
    for field in fields(_Checkpoint):
        try:
            if field.name in given:
                setattr(saved, field.name, decode(given[field.name], type=field.type))
        except jsonl.UNREADABLE:
            is_whole = False
    return saved, is_whole


def _session(live: dict[str, Any], checkpointed: dict[str, Any] | None) -> Entries:
    """Convert a session. Its chain is the checkpoint's, as a journal may be ahead of the log."""
    session, seen = live["session"], live["session"]["evidence"]
    name, sized = session["id"], session["used"] is not None
    announced = checkpointed["session"]["announced"] if checkpointed else None
    # That format had no place for the file of a whole document, but its path.
    document = session["path"] if live["file"] is None and session["forecaster"] is None else None
    file = base64.b64decode(live["file"]) if live["file"] else document and document.encode()
    record = {field: session[field] for field in _COPIED} | {
        "session": name,
        "model": seen["model"],
        "window": session["window"] if sized else None,
        "window_source": session["window_source"] if sized else None,
        "compacts_at": None,
        "burn_rate_pct": session["burn_rate"],
        "mode_risk": mode_risk(session),
        "spend": None,
        "horizon": 3,
        **dict.fromkeys(("activity", "activity_since", "error", "resets_at", "pid", "pane")),
        "band": _MODES[session["band"]],
        "mode": None if session["mode"] is None else _MODES[session["mode"]],
    }
    evidence = _evidence(session["agent"], seen)
    silent = "ended" if live["dormant"] else "discovering"
    yield (
        Key("session", name),
        {
            "record": record,
            "evidence": evidence,
            "phase": silent if announced is None else "catching_up",
            "active_at": live["active_at"],
            "history_until": to_seconds(session["updated_at"]) or 0,
            "announced": None if announced is None else _MODES[announced],
            "shown": None if announced is None else record | {"mode": _MODES[announced]},
            "floor": _MODES[session["floor"]],
            "floor_reason": session["floor_reason"],
            "fed_levels": live["fed"],
            "stream": name if file else None,
        },
    )
    if file:
        existed = bool(live["cursor"]["scanned"]) or announced is not None
        stream = {"agent": session["agent"], "path": file, "owner": name, "existed": existed}
        yield Key("stream", name), stream | {"owner_parent": session["parent"]}


def _evidence(agent: str, seen: dict[str, Any]) -> dict[str, Any]:
    key_of = AGENTS[agent].windows.model_key if agent in AGENTS else str
    key = key_of(model := seen["model"] or "")
    largest = {key_of(name): used for name, used in seen.get("earlier_calls", {}).items()}
    largest[key] = seen["largest_call"]
    clues: list[dict[str, Any]] = [
        {"type": "Named", "kind": "called", "spelling": model, "exact": seen["exact"]},
        {"type": "Opening", "fixed": 0, "model": ""},  # or its next call would pass for its first
        *({"type": "Outgrown", "used": used, "model": name} for name, used in largest.items()),
    ]
    if seen["stated"]:
        clues.append({"type": "Size", "kind": "stated", "size": seen["stated"]})
    if seen["model_window"]:
        clues.append({"type": "Ceiling", "size": seen["model_window"]})
    if bracket := seen["bracket"]:
        clues.append({"type": "Shown", "used": 0, "low": bracket[0], "high": bracket[1]})
    clues = [{"model": key} | clue for clue in clues]
    return {field: seen[field] for field in ("model", "version", "environment")} | {"clues": clues}


def _run(run: dict[str, Any], checkpointed: dict[str, Any] | None) -> Entries:
    members = {
        name: {
            "in_step": member.get("in_step", False),
            "running_tools": len(member.get("running", ())),
            "settled": member.get("settled"),
            "hooked_at": member.get("hooked_at", 0.0),
            "advised_mode": member.get("advised_mode", 0),
            "advised_limits": member.get("advised_limits", []),
        }
        for name, member in run["members"].items()
    }
    record = {field: run[field] for field in ("limits", "exceeded", "stop_at", "stopped")} | {
        "run": run["id"],
        "counters": run["counters"] or {},
        "hooked": bool(members),
        "running_tools": sum(member["running_tools"] for member in members.values()),
    }
    announced = checkpointed and checkpointed["announced"]
    kept = {field: run[field] for field in ("started_at", "advise", "main")}
    yield Key("run", run["id"]), kept | {"record": record, "announced": announced or None}
    yield from ((Key("run", run["id"], f"/{name}"), member) for name, member in members.items())


def _model(snapshot: dict[str, Any]) -> Entries:
    seconds = snapshot["updated_at"] and to_seconds(snapshot["updated_at"])
    record = {"mode": _MODES[snapshot["mode"]], "updated_at": seconds and to_text(seconds)}
    yield Key("model", snapshot["model_id"]), snapshot | record
