"""Runs for the tests of their rules, with no daemon."""

from hydrad.budget.allowance import Allowance
from hydrad.runs.run import Progress, Run, Terms
from hydrad.runs.summary import RunSummary


def new_run(above=None, *, id="run-1", stop_at=None, advise=False, level=0, summary=None, **limits):
    terms = Terms(0.0, stop_at, advise, above and above.id, level)
    return Run(id, terms, Allowance(limits), 0.0, RunSummary(**summary or {}), above=above)


def rebuilt(run, now, **progress):
    """As after a lost store: from its record alone."""
    return Run.from_record(run.record(now), run.terms, Progress(**progress), 0.0)


def counters(run):
    return run.allowance.counters
