"""Adding up the totals of a fleet's hosts."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache

from hydrad.errors import BadQuery
from hydrad.history.reports.query import Query
from hydrad.history.reports.rows import Sums, Tally
from hydrad.history.reports.scopes import family_of, project_named
from hydrad.protocol.days import QUARTER, Day, Total
from hydrad.protocol.spend import SpendReply
from hydrad.spend.periods import Span, day_at


def in_whole_quarters(query: Query) -> Query:
    """Move both bounds of a query back to a quarter of an hour, as nothing finer travels.

    So reports of adjoining spans still add up. Raises BadQuery if no time is left between them.
    """
    start, end = (bound - bound % QUARTER for bound in query.span)
    if start == end and query.span.start < query.span.end:
        raise BadQuery("a fleet's spend is known by quarters of an hour; give a longer span")
    return query._replace(span=Span(start, end))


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
    chosen: dict[int, tuple[str, list[Total]]] = {}
    for day in days:
        together = defaultdict(list)  # a quarter has several totals if its session changed runs
        for total in day.totals:
            if span.start <= total.start < span.end:
                together[total.first].append(total)
        for first, totals in together.items():
            if first not in chosen or _tokens_in(totals) >= _tokens_in(chosen[first][1]):
                chosen[first] = day.host, totals
    return [(host, total) for host, totals in chosen.values() for total in totals]


def _tokens_in(totals: list[Total]) -> int:
    return sum(_sums(total).tokens for total in totals)


def _sums(total: Total) -> Sums:
    return Sums._make(total.sums[: len(Sums._fields)])  # a later release may send more
