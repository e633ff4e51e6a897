"""Each session's window: the registries and its client's rules add their clues, and one wins."""

from collections.abc import Callable, Iterable

from msgspec.structs import replace

from hydrad.agents import AGENTS
from hydrad.agents.interface.sizing import Situation, WindowRules
from hydrad.agents.settings_files import CachedFiles, Key
from hydrad.protocol.hooks import Sighting
from hydrad.sessions.clues import Ceiling, Named, Shown, Size, Trigger, Window
from hydrad.sessions.evidence import Evidence, is_placeholder
from hydrad.sessions.session import Session
from hydrad.system.files import as_text
from hydrad.system.processes import arguments_of, environment_of
from hydrad.windows import Windows
from hydrad.windows.choose import choose

_PLAIN, _UNNAMED = (WindowRules(), ""), Named("called")


class SessionWindows:
    def __init__(
        self, registry: Windows, evidence_of: Callable[[str], Evidence | None] = lambda id: None
    ) -> None:
        """`evidence_of` finds what another session knows, as a subagent shares its parent's."""
        self.registry, self.files, self._evidence_of = registry, CachedFiles(), evidence_of
        self._files_of: dict[str, list[Key]] = {}  # by session
        self._rules = {name: (agent.windows, str(agent.home)) for name, agent in AGENTS.items()}

    def use_registry(self, registry: Windows) -> None:
        self.registry = registry

    def key_of(self, agent: str, model: str) -> str:
        return self._rules.get(agent, _PLAIN)[0].model_key(model)

    def window_of(self, session: Session) -> Window:
        self._add_expected(session)
        parent = self._evidence_of(session.parent) if session.parent else None
        window = choose(session.evidence, parent)
        assert window
        return window

    def use_variables(self, session: Session, variables: dict[str, str] | None) -> None:
        """Take a hook's variables, which may also lead to its client's command line."""
        evidence, rules = session.evidence, self._rules.get(session.agent, _PLAIN)[0]
        before = evidence.environment or {}
        evidence.saw_environment(environment := before if variables is None else variables)
        pid = environment.get(rules.pid_variable)
        # Once for each process: a late hook may outlive its client.
        if pid and pid != before.get(rules.pid_variable):
            self.use_process(session, _client_numbered(pid, session.agent))

    def use_process(self, session: Session, pid: int) -> None:
        """Read how a client was started.

        Only what sets the window is kept: the rest may be secret.
        """
        argv = [as_text(word) for word in arguments_of(pid)]
        environ = {name: as_text(value) for name, value in environment_of(pid).items()}
        rules = self._rules.get(session.agent, _PLAIN)[0]
        session.evidence.saw_flags(rules.read_flags(argv, environ))

    def use_sighting(self, session: Session, seen: Sighting, is_status_line: bool) -> None:
        evidence, knows = session.evidence, self.registry.knows
        evidence.saw_client(version=evidence.version or seen.version)
        if seen.resumed:
            evidence.saw_restart()
            rules = self._rules.get(session.agent, _PLAIN)[0]
            if not seen.model and (given := rules.model_at_resume(evidence)):
                evidence.saw_switch(Named("chosen", given, model=rules.model_key(given)))
        if model := seen.model:
            key, named = self.key_of(session.agent, model), evidence.named()
            if seen.chosen:
                evidence.saw_client(model)
                evidence.saw_switch(Named("chosen", model, model=key))
            # An opaque id, such as an ARN, must not hide the model that the transcript names.
            elif knows(model) or not named or not knows(named.spelling):
                evidence.saw_client(evidence.model or model)
                if not is_status_line:
                    evidence.add(Named("called", model, model=key))
                if is_status_line or self._is_the_choice(session, key):
                    evidence.add(Named("chosen", model, model=key))
        if seen.asked:
            evidence.add(Named("called", seen.asked, model=self.key_of(session.agent, seen.asked)))
        measured: list[Ceiling | Shown | Size] = []
        if seen.window:
            trigger = Trigger(limit=seen.compacts_at) if seen.compacts_at else None
            measured.append(Size("answered", seen.window, trigger=trigger, model=evidence.key))
        if seen.model_window:
            measured.append(Ceiling(seen.model_window, model=evidence.key))
        if (used := level_in(seen, session)) and seen.pct is not None:
            measured.append(Shown.percentage(evidence.key, used, seen.pct))
        if measured:
            # A changed set-up ends earlier measurements, and must not end these with them.
            self._add_expected(session)
        for clue in measured:
            evidence.add(clue)

    def keep_only(self, sessions: Iterable[str]) -> None:
        self._files_of = {name: self._files_of[name] for name in self._files_of.keys() & sessions}
        self.files.keep_only({key for keys in self._files_of.values() for key in keys})

    def _is_the_choice(self, session: Session, key: str) -> bool:
        """Where switches are announced, the first model that a process names is the user's own."""
        chosen = session.evidence.find(Named, kind="chosen")
        announces = self._rules.get(session.agent, _PLAIN)[0].announces_switches
        return announces and not session.parent and (chosen is None or chosen.model == key)

    def _add_expected(self, session: Session) -> None:
        """Bring the clues that hydrad works out by itself up to date."""
        evidence, (rules, home) = session.evidence, self._rules.get(session.agent, _PLAIN)
        named = evidence.named() or _UNNAMED
        ceiling = evidence.find(Ceiling, named.model)
        told = ceiling or evidence.find(Size, named.model, "stated")
        provider, model = rules.split_name(named.spelling)
        if size := self.registry.configured(model, provider, told is not None):
            evidence.add(Size("config", size, "config"))
        elif evidence.find(Size, kind="config"):
            evidence.withdraw("config")
        listed = (
            Size("expected", ceiling.size) if ceiling else self.registry.listed(model, provider)
        )
        self._files_of[session.id] = self.files.note_reads()
        expected = rules.expect(Situation(session, named, listed, home, self.files))
        evidence.add(replace(expected, model=named.model))
        if ceiling and not evidence.find(Ceiling, named.model):  # a new set-up has ended it
            self._add_expected(session)


def _client_numbered(pid: str, agent: str) -> int:
    """Return the pid if it is the agent's client, or else 0, as for one from another namespace."""
    launcher, words = AGENTS[agent].launcher, arguments_of(int(pid))[:2] if pid.isdecimal() else []
    is_client = launcher and any(name in word for name in launcher.programs for word in words)
    return int(pid) if is_client else 0


def level_in(seen: Sighting, session: Session) -> int:
    """The context that a payload shows; 0 if it shows none, or only a placeholder."""
    return 0 if session.used and is_placeholder(seen.used, session.smallest) else seen.used
