"""How fast each session spends."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime

from hydrad.cli.render.spend import dollars_in
from hydrad.client import SpendReport
from hydrad.ops.board import Key
from hydrad.protocol.display import Record

LATELY = "10m"  # a pace is the mean over this time
FAST = 30.0  # dollars an hour, from which a row is marked and listed early


def hourly(
    report: SpendReport | None, sessions: Mapping[Key, Record], now: float
) -> dict[Key, float]:
    """Return dollars an hour for each session, from a report by session of the last minutes.

    A subagent that has ended counts towards its parent, where its id names that.
    """
    if report is None or report.since is None:
        return {}
    hours = max(now - datetime.fromisoformat(report.since).timestamp(), 1) / 3600
    paces: dict[Key, float] = defaultdict(float)
    for row in report:
        host, session = row.get("host"), row["session"] or ""
        owner = session if (host, session) in sessions else session.partition("/")[0]
        paces[host, owner] += dollars_in(row) / hours
    return paces
