"""Asking Claude Code for its window and its policy, with no model call and nothing left behind."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct

from hydrad.agents.claude_code import rules
from hydrad.agents.claude_code.layers import window_options
from hydrad.agents.interface.sizing import Question
from hydrad.sessions.clues import Size

_QUESTIONS: dict[str, dict[str, str]] = {
    "get_context_usage": {"detail": "summary"},  # in full, it has the API count tokens 27 times
    "get_settings": {},
    "get_hooks_listing": {},
}
_REQUESTS = [
    {"type": "control_request", "request_id": name, "request": {"subtype": name, **fields}}
    for name, fields in _QUESTIONS.items()
]
# The first two keep every hook, plugin, MCP server and key helper from starting.
_QUIETLY = (
    *("--safe-mode", "--bare", "--no-session-persistence", "--print", "--verbose"),
    *("--input-format=stream-json", "--output-format=stream-json"),
)
# Managed SessionEnd hooks start in every mode. Give a shell's to `true`, and the others no time.
_NO_GOODBYE = {"CLAUDE_CODE_SHELL_PREFIX": "true", "CLAUDE_CODE_SESSIONEND_HOOKS_TIMEOUT_MS": "1"}


class _Usage(Struct, rename="camel"):
    model: str
    max_tokens: int
    auto_window_ahead: int | None = None  # the default window, which starts with the first call
    auto_compact_threshold: int | None = None
    autocompact_source: str = ""


class ControlQuestion(Question):
    def __init__(
        self,
        args: Sequence[str],
        environ: Mapping[str, str],
        scratch: str,
        model: str | None = None,
    ) -> None:
        """Of the agent's arguments it keeps only the flags that bear on the window.

        `--resume` and `--agent` are left out: one can finish an interrupted turn, and the other is
        not read in safe mode. Both can change the model, so ask again with the `model` in use.
        """
        options = [*window_options(args), *([("--model", model)] if model else [])]
        words = (flag if flag == "--restricted" else f"{flag}={value}" for flag, value in options)
        ours = {"CLAUDE_CODE_TMPDIR": scratch, **_NO_GOODBYE}
        self.args, self.env, self.requests = [*words, *_QUIETLY], {**environ, **ours}, _REQUESTS
        self.replies: dict[str, Any] = {}

    def read(self, message: dict[str, Any]) -> bool:
        with suppress(KeyError, TypeError):
            reply = message["response"]
            self.replies[reply["request_id"]] = reply.get("response")
        return self.replies.keys() >= _QUESTIONS.keys()

    def size(self) -> Size | None:
        """None if it gave no window, as an old client does not."""
        try:
            usage = msgspec.convert(self.replies.get("get_context_usage"), _Usage)
        except msgspec.ValidationError:
            return None
        trigger = None
        if usage.auto_compact_threshold:
            # The threshold is for `max_tokens`, and leaves CLAUDE_AUTOCOMPACT_PCT_OVERRIDE out.
            reserve = usage.max_tokens - usage.auto_compact_threshold - rules.MARGIN
            added = self._table("get_settings", "effective", "env")
            env = {**self.env, **{name: str(value) for name, value in added.items()}}
            trigger = rules.trigger(env, reserve, watches=usage.autocompact_source != "auto")
        return Size(
            "answered",
            usage.auto_window_ahead or usage.max_tokens,
            trigger=trigger,
            widens_to=usage.max_tokens,
            model=rules.model_key(usage.model),
        )

    def settings(self) -> dict[str, Any]:
        """All its layers, merged."""
        return self._table("get_settings", "effective")

    def hooks_are_off(self) -> bool:
        """Whether a setting or a policy keeps a plugin's hooks from running."""
        policy = self._table("get_hooks_listing", "policy")
        return any(policy.get(key) for key in ("disabledByPolicy", "managedOnly", "allDisabled"))

    def _table(self, *keys: str) -> dict[str, Any]:
        found: Any = self.replies
        for key in keys:
            found = found.get(key) if isinstance(found, dict) else None
        return found if isinstance(found, dict) else {}
