"""Adding up the totals of a fleet's hosts."""

from collections.abc import Iterable
from functools import cache

from hydrad.history.reports.query import Query
from hydrad.history.reports.rows import Sums, Tally
from hydrad.history.reports.scopes import family_of, project_named
from hydrad.protocol.days import QUARTER, Day, Total
from hydrad.protocol.spend import SpendReply
from hydrad.spend.periods import Span, day_at


def in_whole_quarters(query: Query) -> Query:
    """Return a query whose span is widened to quarters of an hour, as nothing finer travels."""
    start, end = query.span
    return query._replace(span=Span(start - start % QUARTER, end + -end % QUARTER))


def report(days: Iterable[Day], query: Query, now: float) -> SpendReply:
    """Answer a query from the hosts' days, which come in the order in which they were sent."""
    found, scope = _each_once(days, query.span), query.scope
    project = scope.project and project_named(scope.project, {x.project for _, x in found})
    family = family_of(scope.session or "", {(x.session, x.parent) for _, x in found})
    local_day = cache(lambda start: day_at(start, query.zone))
    tally, groups, run_names = Tally(query), query.groups, dict[str, str]()
    for host, total in found:
        if (
            project in (None, total.project)
            and scope.agent in (None, total.agent)
            and scope.model in (None, total.model)
            and (scope.session is None or total.session in family)
            and (scope.run is None or any(scope.run in run for run in total.runs))
        ):
            run, name = total.runs[0] if total.runs else (None, None)
            if run and name:
                run_names[run] = name
            own = {"host": host, "run": run}
            values = [own[key] if key in own else getattr(total, key) or None for key in groups]
            tally.add(local_day(total.start), values, _sums(total))
    return tally.reply(now, run_names)


def _each_once(days: Iterable[Day], span: Span) -> list[tuple[str, Total]]:
    """Return the totals within a span, each with its host.

    Two hosts have the same responses if transcripts were copied, or if one host was renamed. Then
    the larger total counts, or else the one that was sent later, which has the newer prices.
    """
    chosen: dict[int, tuple[str, Total]] = {}
    for day in days:
        for total in day.totals:
            if span.start <= total.start < span.end:
                rival = chosen.get(total.first)
                if rival is None or _sums(total).tokens >= _sums(rival[1]).tokens:
                    chosen[total.first] = day.host, total
    return list(chosen.values())


def _sums(total: Total) -> Sums:
    return Sums._make(total.sums[: len(Sums._fields)])  # a later release may send more
