"""The facts that `--advise` has for an agent, each under a topic so that it is given once."""

from hydrad.budget.limits import REPEATS, WARNING_FROM
from hydrad.budget.words import running_out, used_of
from hydrad.context import Mode
from hydrad.protocol.points import in_words, is_near
from hydrad.protocol.records import RunRecord, SessionRecord


def mode_topic(mode: Mode) -> str:
    return f"mode {mode}"


def about_session(session: SessionRecord, stop_at: str | None) -> dict[str, str]:
    """Return the facts about a session's context and loops. A guessed window gives none."""
    facts = {}
    if session["window_source"] != "assumed":
        if (mode := Mode.parse(session["mode"])) > Mode.NORMAL:
            facts[mode_topic(mode)] = (
                f"This session's context is {session['pct']}% full ({session['used']:,} of "
                f"{session['window']:,} tokens); its mode is now {mode}."
            )
        if stop_at and is_near(session, stop_at):
            facts["stop_at"] = f"This session ends when its context reaches {in_words(stop_at)}."
    if session.get("activity") == "looping":
        facts[REPEATS.name] = (
            "This session has repeated the same tool call, or cycle of calls, "
            "and has had the same result each time."
        )
    return facts


def about_limits(run: RunRecord) -> dict[str, str]:
    """Return a fact for each of a run's limits that is nearly spent."""
    limits = dict(run["limits"])
    return {
        limit.name: f"This run has used {used_of(run, limit)}; it ends at that limit."
        for limit, share in running_out(run).items()
        if limits[limit.field] and share >= WARNING_FROM
    }
