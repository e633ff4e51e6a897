"""Digests of tool calls and of their results, from which loops are found."""

from collections.abc import Collection, Mapping
from zlib import crc32

from msgspec import Raw
from msgspec.json import Decoder

from hydrad.agents.shared.waits import call_waits, can_wait
from hydrad.system import jsonl

MOST_OPEN_CALLS = 64

_FIELDS = Decoder(dict[str, Raw])


def call_digest(name: str, arguments: Raw | bytes, labels: Collection[str] = ()) -> int:
    """Return a checksum of a tool call, which is negative if the call waits for other work.

    `labels` are the fields in which the model only describes the call. They are left out.
    """
    digest = _checksum(name, arguments, labels)
    return ~digest if can_wait(name) and call_waits(name, arguments) else digest


def _checksum(name: str, arguments: Raw | bytes, labels: Collection[str] = ()) -> int:
    start = crc32(name.encode())
    if not labels:
        return crc32(arguments, start)
    try:
        fields: Mapping[str, Raw] = _FIELDS.decode(arguments)
    except jsonl.UNREADABLE:
        return crc32(arguments, start)
    digest = start
    for key, value in fields.items():  # a sum, so that their order does not matter
        if key not in labels:
            digest += crc32(value, crc32(key.encode()))
    return digest


def wait_digest(name: str, arguments: Raw | bytes) -> int:
    """Return the checksum of a call that the reader itself knows to be a wait."""
    return ~_checksum(name, arguments)


def result_digest(result: Raw | bytes | memoryview, after: bytes = b"") -> int:
    """Return the checksum of `after` followed by `result`, without copying either."""
    return crc32(result, crc32(after))


def keep_until_result(open_calls: dict[str, int], call_id: str, digest: int) -> None:
    """Remember a call's digest. Some calls never get a result, so the oldest are dropped."""
    open_calls[call_id] = digest
    if len(open_calls) > MOST_OPEN_CALLS:
        del open_calls[next(iter(open_calls))]
