"""The daemon's notes on a run, which the keeper hands back unread if the store is lost."""

from collections.abc import Mapping

import orjson

from hydrad.protocol import MAX_REQUEST

_START, _END = b'{"op":"run.hand_back","notes":[', b"]}\n"


class Notes:
    def __init__(self) -> None:
        self._notes: dict[str, object] = {}

    def update(self, changes: Mapping[str, object]) -> None:
        """Take in the notes that came with a record. None removes one."""
        for key, note in changes.items():
            if note is None:
                self._notes.pop(key, None)
            else:
                self._notes[key] = note

    def as_requests(self) -> bytes:
        """Return `run.hand_back` requests that hold all the notes, each short enough to be read."""
        batches: list[list[bytes]] = [[]]
        size = 0
        for note in map(orjson.dumps, self._notes.values()):
            if size > MAX_REQUEST // 2:
                batches.append([])
                size = 0
            batches[-1].append(note)
            size += len(note) + 1
        return b"".join(_START + b",".join(batch) + _END for batch in batches)
