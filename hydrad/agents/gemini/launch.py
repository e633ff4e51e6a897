"""Adding hydrad's hooks to one invocation of Gemini CLI.

No flag or variable adds a hook for a user who is not root, and extensions are loaded only from the
client's home. So Node preloads `add_extension.cjs`, which shows the client one more extension.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

from hydrad.agents.gemini.hooks import run_hooks
from hydrad.agents.gemini.settings import loaded_environment, settings_files, switch_against_hooks
from hydrad.agents.interface.launching import Floor, Host, Launch, Launcher, Needs, Signature
from hydrad.agents.shared import gemini_family
from hydrad.agents.shared.command_line import Arguments
from hydrad.agents.shared.env_files import Environment
from hydrad.agents.shared.node_options import Preload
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

_PRELOAD = Preload(Path(__file__).with_name("add_extension.cjs"))
_EXTENSION_VARIABLE = "HYDRAD_GEMINI_EXTENSION"
_EXTENSION = "hydrad-run"  # the client refuses a second extension with the installed one's name


class Task(OneTask):
    input_timeout = 1.0
    headless_with = ("prompt",)
    tools_off = (f"--admin-policy={Path(__file__).with_name('no_tools.toml')}",)
    of_tools = ("admin-policy",)


class PreloadLauncher(Launcher):
    programs = ("gemini", "gemini.js")
    floor = FLOOR
    packages = ("@google/gemini-cli",)
    signature = Signature("--help", "Gemini CLI")
    syntax = SYNTAX
    servers = ("--acp", "--experimental-acp")
    task_options = ("prompt",)
    chore_options = (
        *("help", "h", "version", "v", "delete-session"),
        *("l", "list-extensions", "list-models", "list-sessions"),
    )
    chores = tuple("extension extensions gemma hook hooks mcp models skill skills".split())

    def launch(self, argv: Sequence[str], needs: Needs, host: Host) -> Launch:
        given = SYNTAX.parse(argv[1:])
        if needs.hooks:
            _check_switches(given, host)
            gemini_family.check_version(FLOOR, argv[0], host)
        if (chosen := given.values("extensions")) and _EXTENSION not in chosen:
            argv = [argv[0], f"--extensions={_EXTENSION}", *argv[1:]]
        return Launch(argv, _with_extension(needs, host))

    def headless(self, argv: Sequence[str]) -> Task:
        return Task(argv[0], SYNTAX.parse(argv[1:]))

    def inherited(self, needs: Needs, host: Host) -> Mapping[str, str]:
        return _with_extension(needs, host)

    def may_inherit(self, command: Sequence[str]) -> bool:
        """Tell whether a command names the client's package, as one for `npx` does.

        No other gets the variables: a Node program fails to start if it cannot read the script,
        as when it runs as another user or in a sandbox.
        """
        return any(word.startswith(self.packages) for word in command)


def _check_switches(given: Arguments, host: Host) -> None:
    """Raise CannotGovern if the client would run in a sandbox, or without hooks."""
    settings = _settings(host)
    # It loads a file's variables only in a trusted folder, and the user may trust one at any time.
    for environ in Environment(host.environ), loaded_environment(host, settings):
        if switch := gemini_family.sandbox_switch("GEMINI_SANDBOX", given, settings, environ):
            raise CannotGovern(f"{switch} moves the agent out of this process tree; drop it")
    if switch := switch_against_hooks(settings):
        raise CannotGovern(f"{switch} switches Gemini CLI's hooks off; remove it")


def _settings(host: Host) -> gemini_family.Layers:
    return gemini_family.layers(settings_files(host.home, host.cwd, host.environ))


def _with_extension(needs: Needs, host: Host) -> dict[str, str]:
    """Write our extension into the run's folder, and return the variables that load it."""
    environ = loaded_environment(host, _settings(host))
    # In GitHub Actions the client passes on no variable that it does not know.
    is_strict = environ.get("GITHUB_SHA") or environ.get("SURFACE") == "Github"
    hooks = run_hooks(host.hook, needs.gate, host.hook_variables if is_strict else {})
    folder = host.scratch(gemini_family.extension(MANIFEST, hooks, _EXTENSION))
    return {
        _EXTENSION_VARIABLE: f"{folder}/extensions/{_EXTENSION}",
        **_PRELOAD.added_to(host.environ),
    }
