"""Our hooks in Codex's hooks.json."""

import re
import shlex
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from hydrad.agents.codex.hooks import HOLDING_EVENTS, Hooks
from hydrad.agents.codex.launch import HOOKS_FLOOR
from hydrad.agents.interface.installing import Finding
from hydrad.agents.shared.settings_installer import SettingsFileInstaller
from hydrad.system.files import settings_in

# Once hydrad is removed, Codex would show a failed hook at every step.
_AFTER_PROGRAM = " --agent codex --via settings 2>/dev/null || true"
_TRUST = "start `codex` and trust hydrad's hooks in its dialog"


class HooksFileInstaller(SettingsFileInstaller):
    """Adds our hooks after the user's, as Codex keys its trust in a hook on its position."""

    file_name = "hooks.json"
    floor = HOOKS_FLOOR
    next_step = f"Codex runs only hooks that you trust: {_TRUST}."

    def hooks_table(self, hook: str) -> dict[str, Any]:
        handler = {"type": "command", "command": shlex.quote(hook) + _AFTER_PROGRAM}
        handlers: dict[str, object] = dict.fromkeys(Hooks.hook_kinds, handler)
        handlers |= {event: {**handler, "timeout": x} for event, x in HOLDING_EVENTS.items()}
        return {event: [{"hooks": [each]}] for event, each in handlers.items()}

    def program_in(self, command: str) -> str:
        with suppress(ValueError):
            if command.endswith(_AFTER_PROGRAM):
                [program] = shlex.split(command.removesuffix(_AFTER_PROGRAM))
                return program
        return ""

    def switched_off(self) -> Finding | None:
        config = settings_in(path := str(self.home / "config.toml"))
        if _table(config, "features").get("hooks") is False:
            return Finding("problem", "hooks", f"{path} switches hooks off", "remove that setting")
        states = _table(_table(config, "hooks"), "state")
        if not self._are_trusted(Hooks.hook_kinds, states):
            text = f"Codex does not yet run the hooks in {self.path}"
            return Finding("problem", "hooks", text, _TRUST)
        if not self._are_trusted(HOLDING_EVENTS, states):  # which older releases do not have
            text = f"Codex does not run {' and '.join(HOLDING_EVENTS)}, which standing budgets use"
            return Finding("note", "hooks", text, f"update Codex, then {_TRUST}")
        return None

    def _are_trusted(self, events: Collection[str], states: dict[str, Any]) -> bool:
        for place in self._places(events):
            state = next((_table(states, key) for key in states if key.endswith(place)), {})
            if "trusted_hash" not in state or state.get("enabled") is False:
                return False
        return True

    def _places(self, events: Collection[str]) -> list[str]:
        """Return the suffixes of the keys under which Codex records its trust in our hooks."""
        return [
            f"/{self.file_name}:{re.sub('(?<=.)(?=[A-Z])', '_', event).lower()}:{at}:{within}"
            for event, groups in self.document["hooks"].items()
            if event in events
            for at, group in enumerate(groups)
            for within, handler in enumerate(group["hooks"])
            if self.is_ours(handler)
        ]


def _table(document: dict[str, Any], key: str) -> dict[str, Any]:
    return found if isinstance(found := document.get(key), dict) else {}
