"""The fleet as the bucket tells it, and which hosts are lost. No I/O; times are the server's."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import msgspec

from hydrad.fleet import shapes
from hydrad.fleet.layout import LOST_AFTER, RECORDS_LAST, Beat, record_key
from hydrad.protocol import PROTOCOL, Message
from hydrad.protocol.events import Filter
from hydrad.system.times import to_text


@dataclass
class KnownHost:
    beat: Beat
    seen_at: float
    lost: str | None = "it is new"

    def why_lost(self, now: float) -> str | None:
        silent = now - self.seen_at > LOST_AFTER
        return self.beat.down or (f"silent since {to_text(self.seen_at)}" if silent else None)

    def own(self, record: Message) -> Message:
        return {**record, "host": self.beat.host, "lost": self.lost is not None}


@dataclass
class Picture:
    told_lost: set[str] = field(default_factory=set)  # carries over to the next connection
    _hosts: dict[str, KnownHost] = field(default_factory=dict)
    _records: dict[str, dict[str, Message]] = field(default_factory=lambda: defaultdict(dict))
    _budgets: dict[str, dict[str, Message]] = field(default_factory=lambda: defaultdict(dict))
    _ended: dict[str, float] = field(default_factory=dict)

    @property
    def host_count(self) -> int:
        return len(self._hosts)

    def store(self, key: str, value: bytes, at: float) -> None:
        kind, name = _parts(key)
        if kind == "host":
            try:
                beat = msgspec.json.decode(value, type=Beat)
                msgspec.convert(beat.health.get("problems", []), list[str])
            except ValueError:
                self._hosts.pop(name, None)
                return
            host = self._hosts.setdefault(name, KnownHost(beat, at))
            host.beat, host.seen_at = beat, at
            return
        held = self._budgets[name] if kind == "budget" else self._records[name]
        if record := shapes.budget(value) if kind == "budget" else shapes.record(value):
            held[key] = record
        else:
            held.pop(key, None)

    def update(self, key: str, value: bytes, at: float) -> Iterator[Message]:
        """Store an entry, and tell what it changes."""
        self.store(key, value, at)
        kind, name = _parts(key)
        if host := self._hosts.get(name):
            if kind == "host":
                yield from self._judge(name, at)
            elif kind == "session" and key in self._records[name] and at > self._ended.get(key, 0):
                yield _observation(host, self._records[name][key], at)

    def ended(self, event: Message, at: float) -> Iterator[Message]:
        """Events and entries come by two roads: see that the last word on a session is true."""
        key = record_key(event["host"], event)
        name = _parts(key)[1]
        if not event.get("late"):
            self._ended[key] = at
        elif name in self._hosts and (woken := self._records[name].get(key)):
            yield _observation(self._hosts[name], woken, at)

    def judge(self, now: float) -> Iterator[Message]:
        self._ended = {key: at for key, at in self._ended.items() if at > now - LOST_AFTER}
        for name, host in list(self._hosts.items()):
            if now - host.seen_at < RECORDS_LAST:
                yield from self._judge(name, now)
            else:  # the server expires keys without a word
                del self._hosts[name]
                self._records.pop(name, None)
                self._budgets.pop(name, None)
                self.told_lost.discard(name)

    def status(self, wanted: Filter) -> Message:
        hosts, sessions, runs, problems = [], [], [], []
        models: list[Message] = []
        quota: list[Message] = []
        budgets: list[Message] = []
        for name, host in sorted(self._hosts.items()):
            beat, records = host.beat, self._records[name].values()
            sessions += [host.own(r) for r in records if "session" in r and wanted.covers(r)]
            of_runs = (r for r in records if "session" not in r)
            runs += [host.own(r) for r in of_runs if wanted._replace(session=None).covers(r)]
            models += map(host.own, beat.models)
            quota += map(host.own, shapes.quota(beat.quota))
            budgets += map(host.own, self._budgets_of(name, wanted.session))
            seen_at = to_text(host.seen_at)
            hosts.append(host.own({"reason": host.lost, "seen_at": seen_at, "health": beat.health}))
            if host.lost:
                problems.append(f"{beat.host} is lost: {host.lost}")
                hosts[-1]["health"] = {"ok": False, "problems": [host.lost]}
            else:
                problems += (f"{beat.host}: {text}" for text in beat.health.get("problems", ()))
        if not hosts:
            problems.append("no host forwards to this server. Run `hydrad forward` on each")
        return {
            "type": "status",
            "protocol": PROTOCOL,
            "hosts": hosts,
            "sessions": sessions,
            "models": models,
            "runs": runs,
            "quota": quota,
            "budgets": budgets,
            "health": {"ok": not problems, "problems": problems},
        }

    def _budgets_of(self, name: str, session: str | None) -> list[Message]:
        """Return a host's budgets. For a session there: its own, and those of the periods."""
        budgets = sorted(
            self._budgets[name].values(), key=lambda x: (x["session"] or "", x["name"])
        )
        if session is None:
            return budgets
        found = (x for x in self._records[name].values() if x.get("session") == session)
        if (record := next(found, None)) is None:
            return []
        return [x for x in budgets if x["session"] in (None, record["parent"] or session)]

    def _judge(self, name: str, now: float) -> Iterator[Message]:
        host = self._hosts[name]
        was_lost, host.lost = host.lost, host.why_lost(now)
        if bool(host.lost) != (name in self.told_lost):
            self.told_lost ^= {name}
            event = {"type": "host_back", "time": to_text(now), "host": host.beat.host}
            yield event | {"type": "host_lost", "reason": host.lost} if host.lost else event
        if bool(host.lost) != bool(was_lost):
            sessions = (record for record in self._records[name].values() if "session" in record)
            yield from (_observation(host, record, now) for record in sessions)


def _parts(key: str) -> tuple[str, str]:
    kind, _, rest = key.partition(".")
    return kind, rest.partition(".")[0]


def _observation(host: KnownHost, record: Message, at: float) -> Message:
    return {"type": "observation", "time": to_text(at), **host.own(record)}
