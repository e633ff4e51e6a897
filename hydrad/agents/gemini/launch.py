"""Adding hydrad's hooks to one invocation of Gemini CLI.

No flag or variable adds a hook for a user who is not root. So the client gets a home of links to
everything in its real one, with one more extension: ours, in place of the one that is installed.
"""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from hydrad.agents.gemini.hooks import run_hooks
from hydrad.agents.gemini.settings import settings_files, switch_against_hooks
from hydrad.agents.interface.launching import SCRATCH_PREFIX, Floor, Host, Launch, Launcher, Needs
from hydrad.agents.shared import gemini_family
from hydrad.agents.shared.one_task import OneTask
from hydrad.agents.shared.yargs import YargsSyntax
from hydrad.errors import CannotGovern

FLOOR = Floor("Gemini CLI", "0.72.0", "is older than the first release that hydrad can govern")
MANIFEST = "gemini-extension.json"
HOME_VARIABLE = "GEMINI_CLI_HOME"
SYNTAX = YargsSyntax(
    aliases={
        **{"e": "extensions", "i": "prompt-interactive", "m": "model", "o": "output-format"},
        **{"p": "prompt", "r": "resume", "s": "sandbox", "w": "worktree"},
    },
    with_value="approval-mode delete-session model output-format prompt prompt-interactive "
    "resume session-file session-id worktree".split(),
    with_list="admin-policy allowed-mcp-server-names allowed-tools extensions "
    "include-directories policy".split(),
)

_TRUSTED_FOLDERS = "GEMINI_CLI_TRUSTED_FOLDERS_PATH"
_BESIDE_HOME = ".agents", ".env"
# Linked even before they exist, so that a login or a setting from this run outlasts it.
_KEPT_FILES = (
    "settings.json oauth_creds.json google_accounts.json gemini-credentials.json "
    "mcp-oauth-tokens.json installation_id state.json trusted_hooks.json GEMINI.md".split()
)
_KEPT_FOLDERS = "tmp", "history"


class Task(OneTask):
    input_timeout = 1.0
    headless_with = ("prompt",)
    tools_off = (f"--admin-policy={Path(__file__).with_name('no_tools.toml')}",)
    of_tools = ("admin-policy",)


class HomeLauncher(Launcher):
    programs = ("gemini", "gemini.js")
    floor = FLOOR
    chores = ("extensions", "hooks", "mcp", "skills", "-l", "--list-extensions", "--list-sessions")

    def launch(self, argv: Sequence[str], needs: Needs, host: Host) -> Launch:
        given = SYNTAX.parse(argv[1:])
        settings = gemini_family.layers(settings_files(host.home, host.cwd, host.environ))
        if needs.hooks:
            if switch := gemini_family.sandbox_switch(
                "GEMINI_SANDBOX", given, settings, host.environ
            ):
                raise CannotGovern(f"{switch} moves the agent out of this process tree; drop it")
            if switch := switch_against_hooks(settings):
                raise CannotGovern(f"{switch} switches Gemini CLI's hooks off; remove it")
            gemini_family.check_version(FLOOR, argv[0], host)
        if (chosen := given.values("extensions")) and gemini_family.NAME not in chosen:
            argv = [argv[0], f"--extensions={gemini_family.NAME}", *argv[1:]]
        # The client replaces this file when it changes, which would replace the link.
        trusted = host.environ.get(_TRUSTED_FOLDERS) or f"{_real_home(host)}/trustedFolders.json"
        env = {HOME_VARIABLE: _linked_home(needs, host), _TRUSTED_FOLDERS: trusted}
        return Launch(argv, env)

    def headless(self, argv: Sequence[str]) -> Task:
        return Task(argv[0], SYNTAX.parse(argv[1:]))

    def inherited(self, needs: Needs, host: Host) -> Mapping[str, str]:
        """Return the variable for a home of links, which has our hooks.

        Return none if the client has never run, as the links need folders in its real home.
        """
        has_run = all(os.path.isdir(f"{host.home}/{name}") for name in _KEPT_FOLDERS)
        return {HOME_VARIABLE: _linked_home(needs, host)} if has_run else {}


def _real_home(host: Host) -> Path:
    """Return the client's real home. Inside a run, the environment names a home of links."""
    home = Path(host.home)
    is_ours = SCRATCH_PREFIX in host.home and (home / "tmp").is_symlink()
    return (home / "tmp").readlink().parent if is_ours else home


def _linked_home(needs: Needs, host: Host) -> str:
    home = _real_home(host)
    for name in _KEPT_FOLDERS:
        (home / name).mkdir(parents=True, exist_ok=True)
    entries = {*os.listdir(home), *_KEPT_FILES} - {"extensions"}
    with suppress(OSError):
        entries.update(f"extensions/{name}" for name in os.listdir(home / "extensions"))
    inside: dict[str, object] = {name: home / name for name in entries - {gemini_family.FOLDER}}
    # In GitHub Actions the client passes on no variable that it does not know.
    is_strict = host.environ.get("GITHUB_SHA") or host.environ.get("SURFACE") == "Github"
    hooks = run_hooks(host.hook, needs.gate, host.hook_variables if is_strict else {})
    inside |= gemini_family.extension(MANIFEST, hooks)
    return host.scratch(
        {f".gemini/{name}": entry for name, entry in inside.items()}
        | {name: home.parent / name for name in _BESIDE_HOME}
    )
