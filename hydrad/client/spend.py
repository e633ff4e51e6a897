"""What both clients share of `spend`."""

import os
import time
from typing import Any

from hydrad.client import wire
from hydrad.errors import BadQuery
from hydrad.protocol.spend import SpendOptions, SpendReply, SpendRow


class SpendReport(list[SpendRow]):
    """The rows of a report, with the other fields of the reply as attributes."""

    def __init__(self, reply: SpendReply) -> None:
        super().__init__(reply["rows"])
        self.by, self.since, self.until = reply["by"], reply["since"], reply["until"]
        self.today, self.timezone = reply["today"], reply["timezone"]
        self.run_names, self.uncounted = reply["run_names"], reply["uncounted"]


def with_full_path(options: SpendOptions) -> SpendOptions:
    """Make `project` mean the same to a daemon, which has another working folder."""
    if not (folder := options.get("project")):
        return options
    path = os.path.abspath(os.path.expanduser(folder))
    return {**options, "project": os.fsencode(path).decode(errors="replace")}  # as it is stored


def request(options: SpendOptions) -> Any:
    """Return the request. Its lines of progress keep a long first reading from timing out."""
    return {"op": "spend", **with_full_path(options), "progress": True}


async def of_fleet(urls: str, options: SpendOptions) -> SpendReport:
    """Add up the hosts' totals, in this machine's time zone."""
    from hydrad.config.zones import configured_zone
    from hydrad.fleet.spend import days_within  # an extra, and slow to import
    from hydrad.history.reports import team
    from hydrad.history.reports.query import read_query

    if unknown := options.keys() - SpendOptions.__annotations__.keys():
        raise wire.RequestError("bad_request", f"`spend` has no option `{min(unknown)}`")
    try:
        query = read_query(with_full_path(options), configured_zone(), time.time(), in_fleet=True)
        query = team.in_whole_quarters(query)
        return SpendReport(team.report(await days_within(urls, query.span), query, time.time()))
    except BadQuery as error:
        raise wire.RequestError("bad_request", str(error)) from None
