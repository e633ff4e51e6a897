"""What each hook of a run's agent costs the run, and what the hook is answered."""

from typing import NamedTuple

from hydrad.budget import verdict
from hydrad.budget.limits import BYTES, CALLS, DEPTH, STEPS
from hydrad.budget.verdict import BudgetState
from hydrad.context import Mode
from hydrad.protocol.hooks import ALLOW, HookEvent, HookKind, Verdict, refusal
from hydrad.protocol.points import has_reached
from hydrad.protocol.records import Fault, SessionRecord, is_measured
from hydrad.runs import advice
from hydrad.runs.endings import why_refused
from hydrad.runs.member import Caller, Member, Work
from hydrad.runs.metering import FileFacts
from hydrad.runs.phases import Phase
from hydrad.runs.run import Run
from hydrad.system.times import Now


class SessionFacts(NamedTuple):
    """What the daemon has read of the session that sent a hook."""

    work: Work = Work()
    own: SessionRecord | None = None
    main: SessionRecord | None = None  # of the main session in the same client
    is_runs_main: bool = True  # `main` is the run's main session, or the run is a script
    hooks_report_steps: bool = True  # if not, steps are counted from the transcript
    file: FileFacts = FileFacts()


def note_sender(
    run: Run, event: HookEvent, now: Now, client: tuple[int, int] | None = None, level: int = 0
) -> Member:
    """Record which agent has sent a hook, and its depth in the run. Returns that member.

    `client` is the agent's process, and `level` how many agents stand above that process.
    """
    session, depth = event.who.session, level + event.depth
    if starter := run.members.get(event.started_by or ""):
        depth = max(depth, starter.depth + 1)
    member, stands_in = run.member(session), bool(event.who.parent) and not event.depth
    member.note_hook(client, level, depth, stands_in, now.wall)
    for each in run.chain:
        each.summary.note_hook()
    run.moved(now.steady)
    # The main session changes only after it has ended, as at /clear. So an agent that it starts
    # in a shell, which is a main session too, does not take its place.
    if event.kind is HookKind.EXITED:
        if run.progress.main == session:
            run.choose_main(None)
    elif run.progress.main is None and not depth:
        run.choose_main(event.who.parent or session)
    return member


def decide(run: Run, event: HookEvent, caller: Caller, facts: SessionFacts, now: Now) -> Verdict:
    """Count a hook against the run, and answer it. Call `note_sender` first."""
    member = run.members[event.who.session]
    if facts.hooks_report_steps:
        member.compare(facts.work)
    else:
        count_transcript(run, member, facts)
    if event.kind is HookKind.STARTED:
        member.note_start(facts.file.responses, now.wall)
    if event.kind is HookKind.TOOL_REQUESTED:
        if run.state.phase is Phase.WRITING_NOTE:
            return refusal(event.kind, "tools are off; reply with the hand-off note")
        if _admit_tool(run, member, event, caller):
            return ALLOW
    else:
        _count_hook(run, member, event, caller, facts, now)
    member.note_place_in_transcript(facts.work.steps)
    run.follow_ancestors()
    return _answer(run, member, event.kind, facts.own, now)


def must_wait_to_be_ended(run: Run, event: HookEvent, can_stop: bool) -> bool:
    """Tell whether a refused agent must be kept in its hook until its supervisor ends it.

    An agent that a hook cannot stop would call the model again. One that a script started would
    exit 0, and the script would go on as if the work were done.
    """
    member = run.members[event.who.session]
    return not member.running_tools and (not can_stop or (run.terms.wraps and not member.depth))


def count_transcript(run: Run, member: Member, facts: SessionFacts) -> None:
    """Count the work that a transcript has gained, for a client whose hooks miss some steps."""
    gained = member.compare(facts.work)
    _end_steps(run, member, gained)
    if gained.steps:
        _check_contexts(run, member, facts, is_due=facts.main is not None)


def stop_chain(run: Run, why: Fault, cause: str | None = None) -> None:
    """Stop a run for a fault, and each run above it: what it cannot count, they cannot either."""
    for each in run.chain:
        if each.needs_hooks:
            each.stop(why, cause)


def check_context(run: Run, session: SessionRecord | None, is_due: bool = False) -> None:
    """Hand off or stop if a session has reached `stop_at`. Call it between two steps.

    `is_due` means that the session's window should be known by now, so an assumed one stops the run
    too.
    """
    point = run.terms.stop_at
    if point is None or run.state.is_handing_off or session is None or not is_measured(session):
        return
    if session["window_source"] == "assumed":
        if is_due or has_reached(session, point):
            run.stop("assumed")
    elif has_reached(session, point):
        run.stop_at_context(session["pct"])


def _admit_tool(run: Run, member: Member, event: HookEvent, caller: Caller) -> bool:
    """Count a tool call, and return whether this hook lets it through."""
    if member.is_repeat(event.digest, caller):
        return True
    new_steps, depth = (0 if member.in_step else 1), member.depth + event.spawns
    run.charge({STEPS: new_steps, DEPTH: depth, CALLS: 1})
    member.open_step()
    if run.refuses:
        return member.other_registration_will_deny(event.digest, caller)
    member.start_tool(event.spawns)
    run.count_running(1)
    member.remember(event.digest, caller)
    return True


def _count_hook(
    run: Run, member: Member, event: HookEvent, caller: Caller, facts: SessionFacts, now: Now
) -> None:
    """Count any hook but the request for a tool."""
    kind = event.kind
    if kind is not HookKind.EXITED:  # a compaction ends with this hook too, and is no subagent
        run.charge({DEPTH: member.depth})
    if kind is HookKind.STEP_ENDED:
        if not member.is_repeat(event.digest, caller):
            _end_steps(run, member, Work(1, len(event.call_ids), event.output_bytes))
            member.note_step_end(facts.file.responses, facts.file.responded_at, now.wall)
            member.remember(event.digest, caller)
        # By its second step, a main session has shown all that it will of its window.
        _check_contexts(run, member, facts, is_due=not event.depth and member.steps > 1)
    elif kind is HookKind.TOOL_RETURNED and (event.output_bytes or event.malformed):
        if not member.is_repeat(event.digest, caller):
            run.charge({BYTES: event.output_bytes, CALLS: event.malformed})
            member.note_output(event.output_bytes)
            member.remember(event.digest, caller)
    elif kind is HookKind.PROMPTED:
        _check_contexts(run, member, facts)
    elif event.answered:
        if not member.is_repeat(event.digest, caller):
            member.note_answer()
            _close_step(run, member)
            member.remember(event.digest, caller)
    elif kind in (HookKind.TURN_ENDED, HookKind.EXITED):
        _close_step(run, member)


def _end_steps(run: Run, member: Member, work: Work) -> None:
    """Count the part of some finished work that no request for a tool has counted.

    A malformed call, for one, fires no hook before it fails.
    """
    steps = work.steps - 1 if member.in_step else work.steps
    calls = max(work.calls - member.running_tools, 0)
    if claimed := run.claim_tools(calls):  # they were counted before the store was lost
        calls -= claimed
        steps = work.steps - 1  # and so was their step
    run.charge({BYTES: work.output_bytes, STEPS: max(steps, 0), CALLS: calls})
    run.count_note_steps(work.steps)
    member.note_output(work.output_bytes)
    if work.steps:
        _close_step(run, member, work.steps)


def _close_step(run: Run, member: Member, ended: int = 0) -> None:
    run.count_running(-member.running_tools)
    member.close_step(ended)


def _check_contexts(run: Run, member: Member, facts: SessionFacts, is_due: bool = False) -> None:
    """Apply the `stop_at` of each run for which this is a main session."""
    if not facts.is_runs_main or member.level:
        return
    for each in run.chain:
        check_context(each, facts.main, is_due)
        if each.terms.level:  # an agent started that run, so above it this session is no main one
            break


def _answer(
    run: Run, member: Member, kind: HookKind, session: SessionRecord | None, now: Now
) -> Verdict:
    """Return a refusal if the run refuses, or else any new advice."""
    budgets = []
    if run.refuses:  # as it does once any run above it is spent
        budgets.append(BudgetState(why_spent=why_refused(run.record(now))))
    elif verdict.takes_advice(kind) and (advising := [x for x in run.chain if x.terms.advise]):
        if session:
            stop_at = None if member.depth else run.terms.stop_at
            budgets.append(BudgetState(advice=advice.about_session(session, stop_at)))
            _advise_only_a_rise(member, Mode.parse(session["mode"]))
        budgets += (BudgetState(advice=advice.about_limits(x.record(now))) for x in advising)
    answer = verdict.answer(kind, budgets, member.advised)
    if run.refuses and answer.verdict != ALLOW:
        run.progress.waiting.note_refusal()
    if answer.advised:
        member.note_advice(answer.advised)
    return answer.verdict


def _advise_only_a_rise(member: Member, mode: Mode) -> None:
    """Mark the advice on lower modes as given, and allow that on higher modes again."""
    member.note_advice(advice.mode_topic(lower) for lower in Mode if lower < mode)
    member.forget_advice([advice.mode_topic(higher) for higher in Mode if higher > mode])
