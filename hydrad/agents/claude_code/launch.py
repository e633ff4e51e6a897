"""Adding hydrad's hooks to one invocation of Claude Code."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from hydrad.agents.claude_code.arguments import HOOKS_OFF_FLAGS, SYNTAX, options_in
from hydrad.agents.claude_code.ask import ControlQuestion
from hydrad.agents.claude_code.headless import Print
from hydrad.agents.claude_code.hooks import run_hooks
from hydrad.agents.claude_code.layers import is_on
from hydrad.agents.claude_code.mod import mod_files
from hydrad.agents.claude_code.settings import (
    inline_or_file,
    managed_files,
    merged,
    own_files,
    setting,
)
from hydrad.agents.interface.launching import (
    Floor,
    Host,
    Launch,
    Launcher,
    Needs,
    Signature,
    StillStarting,
)
from hydrad.errors import CannotGovern
from hydrad.system.files import settings_in

GATE_FLOOR = Floor("Claude Code", "2.1.295", "runs a tool whose hook has failed")
HOOKS_FLOOR = Floor("Claude Code", "2.1.280", "cannot be given hooks for one run")

_PLUGIN_DIRS = "CLAUDE_CODE_PLUGIN_DIRS"
_NO_TRANSCRIPT_FLAG, _NO_TRANSCRIPT = "--no-session-persistence", "CLAUDE_CODE_SKIP_PROMPT_HISTORY"
_HOOKS_OFF_VARIABLES = "CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SAFE_MODE"
_ELSEWHERE_FLAGS = "--bg", "--background", "--cloud", "--environment", "--desktop", "--tmux"

Layers = list[dict[str, Any]]  # weakest first


class PluginLauncher(Launcher):
    """Adds our hooks as a plugin, since a second --settings would replace the user's."""

    programs = ("claude", "claude.exe")
    floor = GATE_FLOOR
    packages = ("@anthropic-ai/claude-code",)
    signature = Signature("--version", "(Claude Code)")
    syntax = SYNTAX
    task_options = ("-p", "--print")
    chore_options = (*Launcher.chore_options, "--ripgrep")
    # `mcp serve` calls a model only if its caller asks for a subagent, which a transcript shows.
    chores = (
        *"accept-program auth doctor import install kill logs mcp plugin plugins purge rm".split(),
        *("setup-token", "stop", "update", "upgrade", "auto-mode config", "auto-mode defaults"),
    )

    def launch(self, argv: Sequence[str], needs: Needs, host: Host) -> Launch:
        options = options_in(argv[1:])
        for flag in _ELSEWHERE_FLAGS:
            if flag in options:
                raise CannotGovern(f"{flag} moves the agent out of this process tree; drop it")
        policy, hooks_are_off = _policy(argv[0], options, host)
        settings = [*_own_settings(options, host), *policy]
        environment = {**host.environ, **merged(settings, "env")}
        takes_plugins = not is_on(setting(policy, "disableSideloadFlags"))
        if needs.hooks:
            _check_hooks_are_on(options, environment, settings, policy)
            if hooks_are_off:
                raise CannotGovern("Claude Code says that its managed settings switch hooks off")
            if not takes_plugins:
                raise CannotGovern("the managed setting disableSideloadFlags keeps our hooks out")
        if needs.context and (
            _NO_TRANSCRIPT_FLAG in options or is_on(environment.get(_NO_TRANSCRIPT))
        ):
            switch = _NO_TRANSCRIPT_FLAG if _NO_TRANSCRIPT_FLAG in options else _NO_TRANSCRIPT
            raise CannotGovern(f"{switch} leaves no transcript to read its use of tokens from")
        if needs.hooks:
            (GATE_FLOOR if needs.gate else HOOKS_FLOOR).check(argv[0], host)
        env: dict[str, str] = {}
        if takes_plugins:
            env |= self.inherited(needs, host)
            if _PLUGIN_DIRS in merged(settings, "env"):  # which replaces ours
                flags = [f"--plugin-dir={plugin}" for plugin in _plugins(needs, host)]
                argv = [argv[0], *flags, *argv[1:]]
        return Launch(argv, env)

    def headless(self, argv: Sequence[str]) -> Print:
        return Print(argv)

    def inherited(self, needs: Needs, host: Host) -> Mapping[str, str]:
        folders = host.environ.get(_PLUGIN_DIRS), *_plugins(needs, host)
        return {_PLUGIN_DIRS: ":".join(filter(None, folders))}


def _plugins(needs: Needs, host: Host) -> list[str]:
    """Write our plugins, and return their folders: the mod for quota, and the hooks."""
    hooks = {
        ".claude-plugin/plugin.json": {"name": "hydrad"},
        "hooks/hooks.json": {"hooks": run_hooks(host.hook, blocking=needs.gate)},
    }
    mod = {f"quota/{name}": data for name, data in mod_files("hydrad-run-quota").items()}
    folder = host.scratch({**mod, **hooks})
    return [f"{folder}/quota", folder]


def _own_settings(options: dict[str, str], host: Host) -> Layers:
    sources = options.get("--setting-sources", "user,project,local")
    files = zip(("user", "project", "local"), own_files(host.home, host.cwd), strict=True)
    layers = [settings_in(path) for name, path in files if name in sources]
    return [*layers, inline_or_file(options.get("--settings"))]


def _policy(program: str, options: dict[str, str], host: Host) -> tuple[Layers, bool]:
    """Return the managed settings, and whether the client says that they keep hooks off.

    The client is asked only if a server or a helper program supplies some of those settings.
    """
    layers = [
        inline_or_file(options.get("--managed-settings")),
        *map(settings_in, managed_files()),
    ]
    if not (setting(layers, "policyHelper") or settings_in(f"{host.home}/remote-settings.json")):
        return layers, False
    question = ControlQuestion(["--setting-sources="], host.environ, host.scratch({}))
    with suppress(StillStarting):
        host.ask([program, *question.args], question.requests, question.read, question.env)
    told = question.settings()
    return ([layers[0], told] if told else layers), question.hooks_are_off()


def _check_hooks_are_on(
    options: dict[str, str], environment: Mapping[str, Any], settings: Layers, policy: Layers
) -> None:
    is_shadowed = any(name.startswith("hydrad@") for name in merged(policy, "enabledPlugins"))
    is_disabled = merged(settings, "enabledPlugins").get("hydrad@inline") is False
    switches = {
        **{flag: flag in options for flag in HOOKS_OFF_FLAGS},
        **{name: is_on(environment.get(name)) for name in _HOOKS_OFF_VARIABLES},
        "the setting disableAllHooks": setting(settings, "disableAllHooks") is True,
        "the managed setting allowManagedHooksOnly": is_on(
            setting(policy, "allowManagedHooksOnly")
        ),
        "the setting enabledPlugins": is_shadowed or is_disabled,
    }
    if switch := next((name for name, is_set in switches.items() if is_set), None):
        raise CannotGovern(f"{switch} switches Claude Code's hooks off; remove it")
