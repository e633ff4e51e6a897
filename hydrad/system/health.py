"""What the daemon knows to be wrong with itself, and what it has put right."""

import logging
import math
import time
from collections import Counter
from typing import Literal, NamedTuple

log = logging.getLogger("hydrad")

MAX_PROBLEMS = 50
LOSS_STANDS_FOR = 3600.0

# docs/reference/protocol.md says what each means.
Code = Literal[
    "settings",
    "notify",
    "no_file_events",
    "folder_unreadable",
    "source_unreadable",
    "format_changed",
    "old_client",
    "unheld",
    "clients_refused",
    "log_unwritable",
    "history_unwritable",
    "log_unreadable",
    "log_unrotated",
    "log_gap",
    "log_torn",
    "store_unwritable",
    "store_lost",
    "entry_lost",
]


class Problem(NamedTuple):
    code: Code
    message: str
    until: float = math.inf


class Health:
    def __init__(self) -> None:
        self.incidents: Counter[Code] = Counter()
        self.skipped_lines = 0
        self.last_skipped: str | None = None
        self._problems: dict[tuple[Code, str], Problem] = {}

    @property
    def problems(self) -> list[Problem]:
        now = time.monotonic()
        return [problem for problem in self._problems.values() if problem.until > now]

    def report(self, code: Code, message: str, about: str = "", until: float = math.inf) -> None:
        """A problem that stands until it is cleared. It is logged once, however often it is met."""
        message = message.encode(errors="backslashreplace").decode()  # file names are any bytes
        known = self._problems.get((code, about))
        if known is None or known.message != message:
            log.warning("%s", message)
        self._problems[code, about] = Problem(code, message, until)
        if len(self._problems) > MAX_PROBLEMS:
            del self._problems[next(iter(self._problems))]

    def clear(self, code: Code, about: str = "") -> None:
        if self._problems and (problem := self._problems.pop((code, about), None)):
            log.info("no longer: %s", problem.message)

    def report_loss(self, code: Code, message: str) -> None:
        """Something is gone for good. Nobody can mend that, so it is a problem only for a while."""
        self.incidents[code] += 1
        self.report(code, message, until=time.monotonic() + LOSS_STANDS_FOR)

    def report_repair(self, code: Code, message: str) -> None:
        self.incidents[code] += 1
        log.warning("%s", message)

    def skipped(self, path: str, line: int) -> None:
        self.skipped_lines += 1
        self.last_skipped = f"{path}:{line}"
