"""Adding hydrad's hooks to one invocation of Codex."""

import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import PurePosixPath

from msgspec.json import encode

from hydrad.agents.codex.arguments import SYNTAX, WITH_A_TASK, subcommand_in
from hydrad.agents.codex.headless import Exec
from hydrad.agents.codex.hooks import Hooks
from hydrad.agents.interface.launching import (
    Floor,
    Host,
    Launch,
    Launcher,
    Needs,
    Signature,
    StillStarting,
)
from hydrad.agents.shared.command_line import Arguments
from hydrad.errors import CannotGovern
from hydrad.system.files import settings_in

HOOKS_FLOOR = Floor("Codex", "0.145.0", "lacks hooks that a budget needs")
INTERACTIVE_FLOOR = Floor("Codex", "0.156.0", "cannot be kept in this process tree")

_INTERACTIVE = None, "resume", "fork", "agents"
_SETTING_FLAGS = "--config", "--enable", "--disable"
_HOOK_OPTIONS = "--agent codex --via run"
_TRUST_ALL = "--dangerously-bypass-hook-trust"


class ConfigLauncher(Launcher):
    programs = ("codex", "codex.js")
    floor = INTERACTIVE_FLOOR
    packages = ("@openai/codex",)
    signature = Signature("--version", "codex-cli")
    syntax = SYNTAX
    servers = ("app-server", "exec-server")
    chore_options = ("--help", "-h", "--version", "-V")
    chores = (
        *"archive completion debug delete doctor execpolicy features git-credential help".split(),
        *"login logout mcp migrate-nfs-db migrate-rollouts plugin sandbox unarchive".split(),
        *("update", "exec help"),
    )

    def resume_command(self, session: str) -> Sequence[str]:
        return "codex", "resume", session

    def has_task(self, argv: Sequence[str]) -> bool:
        return self.does_work(argv) and subcommand_in(argv[1:]) in WITH_A_TASK

    def is_governed(self, argv: Sequence[str], needs: Needs, host: Host, is_launched: bool) -> bool:
        has_hooks = any(word.startswith("hooks.") and _HOOK_OPTIONS in word for word in argv)
        return has_hooks and Needs.inherited(host.environ).gate

    def headless(self, argv: Sequence[str]) -> Exec:
        return Exec(argv)

    def launch(self, argv: Sequence[str], needs: Needs, host: Host) -> Launch:
        program, given, subcommand = argv[0], SYNTAX.parse(argv[1:]), subcommand_in(argv[1:])
        for flag in "--cloud", "--remote":
            if given.has(flag):
                raise CannotGovern(f"{flag} moves the agent out of this process tree; drop it")
        if subcommand == "queue":
            raise CannotGovern("`queue` hands the work to a session outside this process tree")
        if given.has("--ephemeral") and needs.hooks:
            raise CannotGovern("--ephemeral leaves no rollout to count from; drop it")
        command = f"{shlex.quote(host.hook)} {_HOOK_OPTIONS}"
        handler = f'[{{hooks=[{{type="command",command={encode(command).decode()}}}]}}]'
        ours = [word for event in Hooks.hook_kinds for word in ("-c", f"hooks.{event}={handler}")]
        is_interactive = subcommand in _INTERACTIVE
        if is_interactive or needs.hooks:
            (INTERACTIVE_FLOOR if is_interactive else HOOKS_FLOOR).check(program, host)
        if needs.hooks:
            with suppress(StillStarting):
                _check_hooks_will_run([program, *ours], given, command, host)
        # Interactive Codex would hand the work to a shared server, out of our reach.
        own_process = ["--no-daemon"] if is_interactive and not given.has("--no-daemon") else []
        argv = [program, *ours, *own_process, *argv[1:]]
        return Launch(argv, {}, can_stop=Hooks.can_stop)


def _check_hooks_will_run(codex: list[str], given: Arguments, command: str, host: Host) -> None:
    """Ask Codex whether it will run our hooks, and raise CannotGovern if not.

    Codex silently skips a hook that the user has not trusted.
    """
    settings = [f"{flag}={value}" for flag in _SETTING_FLAGS for value in given.values(flag)]
    for profile in given.values("--profile"):  # which its server does not take
        features = settings_in(f"{host.home}/{profile}.config.toml").get("features")
        if isinstance(features, dict) and features.get("hooks") is False:
            raise CannotGovern(f"the profile {profile} switches Codex's hooks off")
    folder = str(PurePosixPath(host.cwd, *given.values("--cd")[-1:]))
    client = {"name": "hydrad", "version": "1"}
    answer = host.ask(
        [*codex, *settings, "app-server"],
        [
            {"id": 1, "method": "initialize", "params": {"clientInfo": client}},
            {"method": "initialized"},
            {"id": 2, "method": "hooks/list", "params": {"cwds": [folder]}},
        ],
        lambda message: message.get("id") == 2,
    )
    if answer is None:
        raise CannotGovern("Codex did not say whether it would run hooks; is its config valid?")
    folders = answer.get("result", {}).get("data", [])
    ours = [h for f in folders for h in f["hooks"] if h.get("command") == command and h["enabled"]]
    if len({hook["eventName"] for hook in ours}) < len(Hooks.hook_kinds):
        raise CannotGovern("Codex's hooks are switched off, or replaced by a `-c hooks…` option")
    if given.has(_TRUST_ALL):
        return
    if given.has("--ignore-user-config"):
        raise CannotGovern("with --ignore-user-config Codex trusts no hook; drop it")
    trusted = {hook["eventName"] for hook in ours if hook["trustStatus"] in ("trusted", "managed")}
    if len(trusted) < len(Hooks.hook_kinds):
        raise CannotGovern(
            "Codex runs only hooks that you trust. Run `hydrad run -- codex` once, with no "
            f"limits, and trust hydrad's hooks in its dialog; or, as in CI, pass it {_TRUST_ALL}"
        )
