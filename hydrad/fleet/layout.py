"""What is kept on the server, under which names, and for how long."""

import hashlib
import re
from typing import Any

from msgspec import Struct

from hydrad.protocol import Message

BEAT = 5.0  # seconds between a host's signs of life
LOST_AFTER = 20.0
DAY = 86_400.0
RECORDS_LAST = DAY

EVENTS = "HYDRAD_EVENTS"
ALL_HOSTS = "hydrad.events.*"
RECORDS = "hydrad"  # host.<host>, session.<host>.<id>, run.<host>.<id>, budget.<host>.<id>
CURSORS = "hydrad-cursors"  # <host>.<epoch> and <host>: they must outlive events and records
SPEND = "hydrad-spend"  # <host>.<year>-<month>.<day>, and <day>-<n> for further parts

_LONGEST_TOKEN = 200  # the server hangs up on a subject of over 4 kB


class Beat(Struct, frozen=True):
    """A host's sign of life. Only the server's clock says when it came."""

    host: str
    down: str | None  # why its records cannot be trusted
    health: dict[str, Any]
    models: list[dict[str, Any]]
    quota: list[dict[str, Any]] = []


def token(name: str) -> str:
    """Any name as one token of a subject or key. No two names share one."""
    raw = name.encode()
    escaped = re.sub(rb"[^\w-]", lambda byte: b"=%02X" % ord(byte[0]), raw).decode()
    return escaped if len(escaped) <= _LONGEST_TOKEN else "==" + hashlib.sha256(raw).hexdigest()


def events_subject(host: str) -> str:
    return ALL_HOSTS.replace("*", token(host))


def host_key(host: str) -> str:
    return f"host.{token(host)}"


def record_key(host: str, record: Message) -> str:
    kind = "session" if "session" in record else "run"
    return f"{kind}.{token(host)}.{token(record[kind])}"


def budget_key(host: str, budget: Message) -> str:
    """A name has no line break, so no two budgets share a key."""
    id = "\n".join(filter(None, (budget["name"], budget["session"])))
    return f"budget.{token(host)}.{token(id)}"


def spend_key(host: str, day: str, part: int) -> str:
    """`day` is a date such as 2027-01-04. Its month is a token, so that a viewer can pick one."""
    return f"{token(host)}.{day[:7]}.{day[8:]}" + (f"-{part}" if part else "")


def key_in(subject: str) -> str:
    return subject.split(".", 2)[2]


def stream_of(bucket: str) -> str:
    return f"KV_{bucket}"


def in_bucket(bucket: str, keys: str) -> tuple[str, str]:
    """The stream and the subject that hold these keys."""
    return stream_of(bucket), f"$KV.{bucket}.{keys}"
