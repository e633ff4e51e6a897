"""What each session of a run has been charged, kept for a daemon that has lost its store."""

from typing import TYPE_CHECKING

from hydrad.protocol import MAX_REQUEST, encode

if TYPE_CHECKING:
    from hydrad.protocol.requests import Account

ROOM = MAX_REQUEST // 2  # they go into one request, beside the run's record


class Accounts:
    def __init__(self, started_at: float) -> None:
        self._started_at = started_at
        self._accounts: dict[str, tuple[float, Account]] = {}  # each with when it last moved

    def note(self, accounts: "dict[str, Account]", now: float) -> None:
        for name, account in accounts.items():
            if name not in self._accounts or self._accounts[name][1] != account:
                self._accounts[name] = now, account

    def latest(self) -> "tuple[dict[str, Account], float]":
        """Also the time up to which any other session has been charged."""
        latest: dict[str, Account] = {}
        room = ROOM
        for name in sorted(self._accounts, key=lambda name: -self._accounts[name][0]):
            moved_at, account = self._accounts[name]
            if (room := room - len(encode([name, account]))) < 0:
                return latest, moved_at
            latest[name] = account
        return latest, self._started_at
