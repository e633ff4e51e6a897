"""A run's policy: what each hook costs, and what it is answered. Pure, with the time passed in."""

from typing import NamedTuple

from hydrad.budget import metering
from hydrad.budget.handoff import count_note_steps
from hydrad.budget.limits import BYTES, CALLS, DEPTH, REPEATS, STEPS
from hydrad.budget.run import Charged, Member, Run, Work, needs_transcript
from hydrad.budget.words import running_out, used_of, why_over
from hydrad.context import Mode
from hydrad.protocol.hooks import ALLOW, Action, HookEvent, Occasion, Verdict, refusal
from hydrad.protocol.points import has_reached, in_words, is_near
from hydrad.protocol.records import Fault, SessionRecord, is_measured
from hydrad.system.times import Now

NEARLY_SPENT = 0.8
UNHOOKED_STEPS = 3
REMEMBERED_CALLS = 256  # of one step; a repeat of a hook comes within moments of the first


class Caller(NamedTuple):
    """Which process told of a hook. Each registration tells of each event once."""

    via: str = ""
    invocation: str = ""


class Standing(NamedTuple):
    """What the daemon has read of the calling session, and of its client's main one."""

    work: Work = Work()
    own: SessionRecord | None = None
    main: SessionRecord | None = None
    hooks_report_steps: bool = True
    is_main: bool = True  # that one is the run's main session, or one of a script's
    meter: metering.Meter = metering.Meter()


def join(run: Run, event: HookEvent, now: Now, level: int = 0) -> Member:
    """Note the session that a hook speaks for."""
    session = event.who.session
    member = run.members.setdefault(session, Member())
    member.level, member.depth, member.hooked_at = level, level + event.depth, now.wall
    member.stands_in = bool(event.who.parent) and not event.depth
    if above := run.members.get(event.started_by or ""):
        member.depth = max(member.depth, above.depth + 1)
    for each in run.chain:
        each.hooked = True
    run.moved(now.steady)
    # The main session changes only after it has ended, as at /clear. So an agent that it starts
    # in a shell, which is a main session too, does not take its place.
    if event.occasion is Occasion.EXITED:
        run.main = None if run.main == session else run.main
    elif run.main is None and not member.depth:
        run.main = event.who.parent or session
    return member


def decide(run: Run, event: HookEvent, caller: Caller, standing: Standing, now: Now) -> Verdict:
    """Charge a hook of a session that has joined, and answer it."""
    member, occasion = run.members[event.who.session], event.occasion
    if member.settled is None or standing.hooks_report_steps:
        member.settled = standing.work
    else:
        charge_transcript(run, member, standing)
    if occasion is Occasion.TOOL_REQUESTED and run.story.handing_off and not run.over:
        return refusal(occasion, "tools are off; reply with the hand-off note")
    if occasion is Occasion.TOOL_REQUESTED and _admit(run, member, event, caller):
        return ALLOW
    if occasion is Occasion.STEP_ENDED:
        if not _was_charged(member, event, caller):
            _end_steps(run, member, Work(1, len(event.call_ids), event.output_bytes), standing)
            _remember(member, event, caller)
        # By its second step, a main session has shown all that it will of its context.
        _check_contexts(run, member, standing, is_due=not event.depth and member.steps > 1)
        _check_spend_shows(run, member, standing)
    elif occasion is Occasion.TOOL_RETURNED and (event.output_bytes or event.malformed):
        if not _was_charged(member, event, caller):
            run.charge({BYTES: event.output_bytes, CALLS: event.malformed})
            _remember(member, event, caller)
    elif occasion is Occasion.PROMPTED:
        _check_contexts(run, member, standing)
    elif occasion is Occasion.STARTED:
        run.charge({DEPTH: member.depth})
    elif event.answered:
        if not _was_charged(member, event, caller):
            metering.count_response(member, standing.meter)
            _close_step(run, member)
            _remember(member, event, caller)
        _check_spend_shows(run, member, standing)
    elif occasion in (Occasion.TURN_ENDED, Occasion.EXITED):
        _close_step(run, member)
    if not member.in_step:
        member.steps_before = standing.work.steps
    run.follow_ancestors()
    if why := why_over(run.record(now)) if run.over else None:
        return refusal(occasion, why)
    follows_tools = occasion in (Occasion.STEP_ENDED, Occasion.TOOL_RETURNED)
    return _advice(run, member, standing.own, now) if follows_tools else ALLOW


def awaits_its_end(run: Run, event: HookEvent, can_stop: bool) -> bool:
    """Whether a refused agent must be kept waiting until its supervisor ends it.

    One that cannot be stopped would call the model again. One that a script started would exit 0,
    and the script would go on as if its work were done.
    """
    member = run.members[event.who.session]
    return not member.running_tools and (not can_stop or (run.wraps and not member.depth))


def charge_transcript(run: Run, member: Member, standing: Standing) -> None:
    """Charge what a transcript has gained, for a client whose hooks do not report every step."""
    before, member.settled = member.settled or standing.work, standing.work
    gained = Work(*(max(now - then, 0) for now, then in zip(standing.work, before, strict=True)))
    _end_steps(run, member, gained, standing)
    if gained.steps:
        _check_contexts(run, member, standing, is_due=standing.main is not None)
        _check_spend_shows(run, member, standing)


def check_hooks_fire(run: Run, member: Member, work: Work, written_at: float) -> None:
    """Lines reach the disk late, so a few steps after a hook are no proof by themselves."""
    unhooked = work.steps - (member.settled or Work()).steps
    if run.needs_hooks and unhooked >= UNHOOKED_STEPS and written_at > member.hooked_at + 1:
        stop_chain(run, "ungoverned")


def stop_chain(run: Run, why: Fault) -> None:
    """What one run cannot count, those that it is part of cannot either."""
    for each in run.chain:
        if each.needs_hooks:
            each.stop(why)


def check_context(run: Run, session: SessionRecord | None, is_due: bool = False) -> None:
    """Call between two steps. With `is_due`, a context that is still not known ends the run."""
    if run.stop_at is None or run.story.handing_off:
        return
    reached = session is not None and has_reached(session, run.stop_at)
    if session is None or not is_measured(session):
        if is_due:
            run.stop("unmeasured")
    elif session["window_source"] == "assumed":
        if is_due or reached:
            run.stop("assumed")
    elif reached:
        run.story.pct = run.story.pct if run.over else session["pct"]
        run.stop("stop_at")


def _check_contexts(run: Run, member: Member, standing: Standing, is_due: bool = False) -> None:
    """`stop_at` looks at main sessions: not at an agent that another one has started."""
    for each in run.chain if standing.is_main and not member.level else ():
        check_context(each, standing.main, is_due)
        if each.level:
            break


def _check_spend_shows(run: Run, member: Member, standing: Standing) -> None:
    if metering.is_unmetered(run, member, standing.meter):
        for each in run.chain:
            if needs_transcript(each.limits):
                each.stop("unmeasured")


def _admit(run: Run, member: Member, event: HookEvent, caller: Caller) -> bool:
    if _was_charged(member, event, caller):
        return True
    run.charge({STEPS: int(not member.in_step), DEPTH: member.depth + event.spawns, CALLS: 1})
    if not member.in_step:
        member.in_step, member.charged = True, []
    if run.over:
        return _leaves_refusing_to_its_twin(member, event, caller)
    member.running_tools += 1
    member.spawning += event.spawns
    run.count_running(1)
    _remember(member, event, caller)
    return True


def _end_steps(run: Run, member: Member, work: Work, standing: Standing) -> None:
    """Charge for finished work what no request did: a malformed call fires no hook beforehand."""
    steps, calls = max(work.steps - member.in_step, 0), max(work.calls - member.running_tools, 0)
    # A run that was rebuilt from its record has paid for calls that no member knows of.
    if paid := min(calls, run.unclaimed):
        calls, steps, run.unclaimed = (
            calls - paid,
            steps - (not member.in_step),
            run.unclaimed - paid,
        )
        run.count_running(-paid)
    member.steps += work.steps
    run.charge({BYTES: work.output_bytes, STEPS: max(steps, 0), CALLS: calls})
    count_note_steps(run, work.steps)
    if work.steps:
        metering.count_response(member, standing.meter)
        _close_step(run, member)


def _close_step(run: Run, member: Member) -> None:
    run.count_running(-member.running_tools)
    member.in_step, member.running_tools, member.spawning, member.charged = False, 0, 0, []


def _was_charged(member: Member, event: HookEvent, caller: Caller) -> bool:
    """True for a hook that is tried again, and for its twin from another registration.

    Another invocation from the same registration is a new call, however alike the two look.
    """
    alike = [hook for hook in member.charged if hook.digest == event.digest]
    if any(hook.told_by.get(caller.via) == caller.invocation for hook in alike):
        return True
    twin = next((hook for hook in alike if caller.via not in hook.told_by), None)
    if twin:
        twin.told_by[caller.via] = caller.invocation
    return twin is not None


def _leaves_refusing_to_its_twin(member: Member, event: HookEvent, caller: Caller) -> bool:
    """Of several calls that look alike, two registrations might each refuse a different one.

    One refusal stops a call, so only the registration that told of them first refuses any.
    """
    first = next((hook for hook in member.charged if hook.digest == event.digest), None)
    return first is not None and next(iter(first.told_by)) != caller.via


def _remember(member: Member, event: HookEvent, caller: Caller) -> None:
    hook = Charged(event.digest, {caller.via: caller.invocation})
    member.charged = [*member.charged[-REMEMBERED_CALLS:], hook]


def _advice(run: Run, member: Member, session: SessionRecord | None, now: Now) -> Verdict:
    """Facts, each once. Words of command make agents give up early."""
    if not (advising := [each for each in run.chain if each.advise]):
        return ALLOW
    facts = []
    if session and session["window_source"] != "assumed":
        if (mode := Mode.parse(session["mode"])) > member.advised_mode:
            facts.append(
                f"This session's context is {session['pct']}% full ({session['used']:,} of "
                f"{session['window']:,} tokens); its mode is now {mode}."
            )
        member.advised_mode = int(mode)
        point = None if member.depth or "stop_at" in member.advised_limits else run.stop_at
        if point and is_near(session, point):
            member.advised_limits.append("stop_at")
            facts.append(f"This session ends when its context reaches {in_words(point)}.")
    is_looping = session is not None and session.get("activity") == "looping"
    if is_looping and REPEATS.name not in member.advised_limits:
        member.advised_limits.append(REPEATS.name)
        facts.append(
            "This session has repeated the same tool call, or cycle of calls, "
            "and has had the same result each time."
        )
    for record in (each.record(now) for each in advising):
        for limit, share in running_out(record).items():
            maximum = dict(record["limits"])[limit.field]
            if maximum and share >= NEARLY_SPENT and limit.name not in member.advised_limits:
                member.advised_limits.append(limit.name)
                facts.append(f"This run has used {used_of(record, limit)}; it ends at that limit.")
    return Verdict(Action.ADVISE, f"hydrad: {' '.join(facts)}") if facts else ALLOW
