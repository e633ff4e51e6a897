"""Adding hydrad's hooks to one invocation of Qwen Code, as the weakest layer of its settings."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress

from hydrad.agents.interface.launching import Floor, Host, Launch, Launcher, Needs, Signature
from hydrad.agents.qwen.hooks import Hooks, run_hooks
from hydrad.agents.qwen.settings import (
    DEFAULTS_VARIABLE,
    loaded,
    settings_files,
    switch_against_hooks,
)
from hydrad.agents.shared import gemini_family, node_options
from hydrad.agents.shared.command_line import OPERAND, Arguments
from hydrad.agents.shared.env_files import Environment
from hydrad.agents.shared.one_task import OneTask
from hydrad.agents.shared.yargs import YargsSyntax
from hydrad.errors import CannotGovern
from hydrad.system import jsonl
from hydrad.system.files import read_settings

FLOOR = Floor("Qwen Code", "0.24.4", "is older than the first release that hydrad can govern")
SYNTAX = YargsSyntax(
    aliases={
        **{"c": "continue", "e": "extensions", "i": "prompt-interactive", "m": "model"},
        **{"o": "output-format", "p": "prompt", "r": "resume", "s": "sandbox"},
    },
    with_value="append-system-prompt approval-mode auth-type channel input-file input-format "
    "json-fd json-file json-schema max-session-turns max-subagent-depth max-tool-calls "
    "max-wall-time mcp-config model openai-api-key openai-base-url openai-logging-dir "
    "output-format output-style prompt prompt-interactive proxy resume sandbox-image session-id "
    "system-prompt telemetry-otlp-endpoint telemetry-otlp-protocol telemetry-outfile "
    "telemetry-target worktree".split(),
    with_list="add-dir allowed-mcp-server-names allowed-tools core-tools disabled-slash-commands "
    "exclude-tools extensions fallback-model include-directories".split(),
)

_HOOKS_OFF_FLAGS = "bare", "safe-mode"
_HOOKS_OFF_VARIABLES = "QWEN_CODE_SIMPLE", "QWEN_CODE_SAFE_MODE"
_TOOLS_BEYOND_THE_CORE = (
    "agent enter_worktree exit_worktree get_goal list_agents record_artifact report_findings "
    "send_message skill task_stop tool_call tool_search update_goal"
).split()


class Task(OneTask):
    input_timeout = 0.5
    headless_with = ("prompt", OPERAND)
    tools_off = (
        "--core-tools=none",
        "--allowed-mcp-server-names=none",
        f"--exclude-tools={','.join(_TOOLS_BEYOND_THE_CORE)}",
    )
    of_tools = ("core-tools", "allowed-mcp-server-names", "allowed-tools", "mcp-config")


class DefaultsLauncher(Launcher):
    programs = ("qwen",)
    floor = FLOOR
    packages = ("@qwen-code/qwen-code",)
    signature = Signature("--help", "Qwen Code")
    syntax = SYNTAX
    servers = ("--acp", "--experimental-acp", "serve")
    task_options = ("prompt",)
    chore_options = ("help", "h", "version", "v", "l", "list-extensions")
    chores = tuple(
        "auth backup board daemon extensions hooks mcp memory sandbox sessions update".split()
    )

    def launch(self, argv: Sequence[str], needs: Needs, host: Host) -> Launch:
        given = SYNTAX.parse(argv[1:])
        settings, environ = loaded(host)
        if needs.hooks:
            if switch := gemini_family.sandbox_switch("QWEN_SANDBOX", given, settings, environ):
                raise CannotGovern(f"{switch} moves the agent out of this process tree; drop it")
            if switch := _switch_against_hooks(given, settings, environ):
                raise CannotGovern(f"{switch} switches Qwen Code's hooks off; remove it")
        if needs.context and (switch := _switch_against_files(given, settings)):
            raise CannotGovern(f"{switch} leaves no transcript to read its use of tokens from")
        if needs.hooks:
            gemini_family.check_version(FLOOR, argv[0], host)
        env = _defaults_with_hooks(needs, host, environ)
        if environ.get("QWEN_TUI_RENDERER", "").strip().lower() == "opentui":
            # It gives up that renderer if Node has options, such as a run sets for another client.
            env[node_options.VARIABLE] = host.environ.get(node_options.VARIABLE, "")
        return Launch(argv, env, Hooks.can_stop)

    def has_task(self, argv: Sequence[str]) -> bool:
        """Count an operand as a task too, unless it could be the name of a subcommand."""
        first = "".join(SYNTAX.parse(argv[1:]).operands[:1])
        is_prompt = not re.fullmatch("[a-z-]*", first)
        return super().has_task(argv) or (is_prompt and self.does_work(argv))

    def headless(self, argv: Sequence[str]) -> Task:
        return Task(argv[0], SYNTAX.parse(argv[1:]))

    def inherited(self, needs: Needs, host: Host) -> Mapping[str, str]:
        with suppress(CannotGovern):  # which must not keep another agent from starting
            return _defaults_with_hooks(needs, host, loaded(host)[1])
        return {}


def _defaults_with_hooks(needs: Needs, host: Host, environ: Environment) -> dict[str, str]:
    """Return the variable that names a copy of the machine's defaults, with our hooks added.

    Raises CannotGovern if they cannot be read. The client would not start with those either.
    """
    path = settings_files(host.home, None, environ)[0]
    try:
        defaults = read_settings(path, comments=True) if os.path.exists(path) else {}
    except (OSError, *jsonl.UNREADABLE):
        raise CannotGovern(f"{path} cannot be read as a JSON object of settings; mend it") from None
    hooks = dict(theirs) if isinstance(theirs := defaults.get("hooks"), dict) else {}
    for event, ours in run_hooks(host.hook, needs.gate).items():
        hooks[event] = [*(hooks[event] if isinstance(hooks.get(event), list) else []), *ours]
    folder = host.scratch({"defaults.json": {**defaults, "hooks": hooks}})
    return {DEFAULTS_VARIABLE: f"{folder}/defaults.json"}


def _switch_against_hooks(
    given: Arguments, settings: gemini_family.Layers, environ: Environment
) -> str | None:
    for flag in filter(given.switch, _HOOKS_OFF_FLAGS):
        return f"--{flag}"
    for name in _HOOKS_OFF_VARIABLES:
        if environ.get(name, "").strip().lower() in ("1", "true", "yes", "on"):
            return environ.described(name)
    return switch_against_hooks(settings)


def _switch_against_files(given: Arguments, settings: gemini_family.Layers) -> str | None:
    if (flag := given.switch("chat-recording")) is not None:
        return None if flag else "--chat-recording=false"
    is_off = gemini_family.setting(settings, "general.chatRecording") is False
    return "the setting general.chatRecording" if is_off else None
