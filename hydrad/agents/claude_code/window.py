"""Gathering what Claude Code's rules need to know of one session."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import convert, to_builtins
from msgspec.structs import replace

from hydrad.agents.claude_code import layers, rules
from hydrad.agents.claude_code.ask import ControlQuestion
from hydrad.agents.interface.sizing import Question, RunningClient, Situation, WindowRules
from hydrad.sessions.clues import Ceiling, Size
from hydrad.sessions.evidence import Evidence

_NO_FLAGS = layers.Flags()


class AutoCompactRules(WindowRules):
    pid_variable = "CLAUDE_PID"
    announces_switches = True
    # The last question and its answer. Sessions that start together mostly ask the same.
    _last: tuple[rules.Outside, Size] | None = None

    def model_key(self, model: str) -> str:
        return rules.model_key(model)

    def read_flags(self, argv: Sequence[str], environ: Mapping[str, str]) -> dict[str, Any]:
        # Both are empty for a process that is out of sight, and the second for another user's.
        flags = layers.read_flags(argv[1:], environ) if environ else layers.Flags(hidden=True)
        return dict(to_builtins(flags))

    def model_at_resume(self, evidence: Evidence) -> str:
        return rules.model_at_resume(_flags_in(evidence), evidence.environment or {})

    def question(self, client: RunningClient, scratch: str, model: str | None) -> Question | None:
        # An old release is a script that `node` runs, and would give no answer anyway.
        if "claude" not in client.program:
            return None
        return ControlQuestion(client.argv[1:], client.environ, scratch, model)

    def expect(self, situation: Situation) -> Size:
        session, named, listed, home, files = situation
        evidence = session.evidence
        # A transcript under another home has that home's settings.
        home = (session.path or "").rpartition("/projects/")[0] or home
        flags = _flags_in(evidence)
        flags, found = layers.gather(files, home, session.cwd, flags, evidence.environment or {})
        ceiling = evidence.find(Ceiling, named.model)
        seen = rules.Outside(
            model=named.spelling,
            exact=named.exact,
            answered_by=evidence.model,
            version=evidence.version,
            ceiling=ceiling.size if ceiling else None,
            environment=evidence.environment,
            flags=flags,
            layers=found,
            saw_prompt=evidence.prompt_bytes > 0,
            unlisted=(listed.size, listed.source),
        )
        if self._last is None or self._last[0] != seen:
            self._last = seen, rules.expect(seen)
        expected = self._last[1]
        return _as_defined(expected, situation, home, flags) if session.parent else expected


def _flags_in(evidence: Evidence) -> layers.Flags:
    return convert(evidence.flags, layers.Flags) if evidence.flags else _NO_FLAGS


def _as_defined(expected: Size, situation: Situation, home: str, flags: layers.Flags) -> Size:
    """`autoCompactWindow` in a subagent's definition lowers its window, and never raises it."""
    session, files = situation.session, situation.files
    name = files.read(f"{(session.path or '').removesuffix('.jsonl')}.meta.json", _custom_type)
    if not name:
        return expected
    folders = f"{session.cwd}/.claude/agents", f"{home}/agents"
    found = (files.read(f"{folder}/{name}.md", _definition) for folder in folders)
    defined, size = next(filter(None, found), (None, None))
    # A plugin, a flag or a file of another name may define it instead.
    if defined != name or flags.defines_agents or (size and expected.trigger is None):
        return replace(expected, may_be_lower=True)
    return replace(expected, lowered_to=size)


def _custom_type(meta: dict[str, Any]) -> str | None:
    return str(meta.get("agentType"))[:200] if meta.get("isBuiltIn") is False else None


def _definition(header: dict[str, Any]) -> tuple[str | None, int | None]:
    size = header.get("autoCompactWindow", "")
    is_valid = size.isdecimal() and len(size) < 12 and int(size) >= rules.SMALLEST_WINDOW
    return header.get("name"), int(size) if is_valid else None
