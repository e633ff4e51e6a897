"""Adding hydrad's hooks to one invocation of Copilot CLI, as a plugin."""

import os
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from hydrad.agents.copilot.arguments import SERVERS, SYNTAX
from hydrad.agents.copilot.headless import Prompt
from hydrad.agents.copilot.hooks import Hooks, hooks_table
from hydrad.agents.interface.launching import (
    SCRATCH_PREFIX,
    Floor,
    Host,
    Launch,
    Launcher,
    Needs,
    Signature,
)
from hydrad.agents.shared.command_line import Arguments
from hydrad.errors import CannotGovern
from hydrad.system.files import settings_in

FLOOR = Floor("Copilot CLI", "1.0.102", "is older than the first release that hydrad can govern")

_PLUGIN = "--plugin-dir="
_WORKING_SUBCOMMANDS = "init", "workflow"
_ELSEWHERE_FLAGS = "--connect", "--environment-host"
_PROJECT_SETTINGS = ".github/copilot/settings.json", ".github/copilot/settings.local.json"


class PluginLauncher(Launcher):
    programs = ("copilot",)
    floor = FLOOR
    packages = ("@github/copilot",)
    signature = Signature("--version", "GitHub Copilot CLI")
    syntax = SYNTAX
    servers = SERVERS
    task_options = ("--prompt",)
    chore_options = (*Launcher.chore_options, "--binary-version")  # which it asks of itself

    def is_chore(self, argv: Sequence[str], given: Arguments) -> bool:
        """Take most subcommands for chores, as a prompt always follows a flag."""
        first = "".join(argv[1:2])
        return first[:1] not in ("", "-") and first not in _WORKING_SUBCOMMANDS

    def launch(self, argv: Sequence[str], needs: Needs, host: Host) -> Launch:
        flags = {word.partition("=")[0] for word in argv[1:]}
        for flag in flags.intersection(_ELSEWHERE_FLAGS):
            raise CannotGovern(f"{flag} moves the agent out of this process tree; drop it")
        if needs.hooks:
            if path := _file_against_hooks(argv, host):
                raise CannotGovern(
                    f"disableAllHooks in {path} switches Copilot CLI's hooks off; remove it"
                )
            FLOOR.check(argv[0], host)
        plugin = host.scratch(
            {
                "plugin.json": {"name": "hydrad", "version": "1.0.0"},
                "hooks/hooks.json": {"hooks": hooks_table(host.hook, "run", needs.gate)},
            }
        )
        theirs = [word for word in argv[1:] if not _is_our_plugin(word)]
        return Launch([argv[0], _PLUGIN + plugin, *theirs], {}, Hooks.can_stop)

    def headless(self, argv: Sequence[str]) -> Prompt:
        return Prompt(argv)

    def resume_command(self, session: str) -> Sequence[str]:
        return "copilot", f"--resume={session}"

    def is_governed(self, argv: Sequence[str], needs: Needs, host: Host, is_launched: bool) -> bool:
        return any(map(_is_our_plugin, argv)) and Needs.inherited(host.environ).gate


def _is_our_plugin(word: str) -> bool:
    return word.startswith(_PLUGIN) and f"/{SCRATCH_PREFIX}" in word and word.endswith("/copilot")


def _file_against_hooks(argv: Sequence[str], host: Host) -> str | None:
    """Return the project's settings file that turns hooks off. The user's own cannot do that."""
    moves = (folder for flag, folder in pairwise(argv) if flag == "-C")
    start = Path(os.path.normpath(os.path.join(host.cwd, *moves)))
    root = next((x for x in (start, *start.parents) if os.path.exists(x / ".git")), start)
    for path in (str(folder / name) for folder in {start, root} for name in _PROJECT_SETTINGS):
        if settings_in(path, comments=True).get("disableAllHooks") is True:
            return path
    return None
