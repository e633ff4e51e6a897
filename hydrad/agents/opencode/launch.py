"""Adding hydrad's plugin to one invocation of OpenCode."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from hydrad.agents.interface.launching import (
    SCRATCH_PREFIX,
    Host,
    Launch,
    Launcher,
    Needs,
    Signature,
    StillStarting,
)
from hydrad.agents.opencode.catalogue import EXTRA_FOLDER, user_settings
from hydrad.agents.opencode.headless import SYNTAX, Run
from hydrad.agents.opencode.layout import FLOOR, IN_MEMORY
from hydrad.agents.settings_files import CURRENT_FILES
from hydrad.agents.shared import plugins
from hydrad.errors import CannotGovern
from hydrad.system import jsonl

PLUGIN = plugins.OwnPart(Path(__file__).with_name("plugin.js"))

_SETTINGS = "OPENCODE_CONFIG_CONTENT"
_RETRIES = "npm_config_fetch_retries"
_SUBSTITUTION = re.compile(r"\{(?:env|file):[^}]+\}")  # OpenCode fills these in, and then parses
_UNLIKELY = 7**40  # a number that no settings hold
_FILE = "hydrad.js"
_PROBES = 3


class PluginLauncher(Launcher):
    programs = ("opencode", "opencode.exe")
    floor = FLOOR
    packages = ("opencode-ai", "opencode")
    signature = Signature("--help", "opencode run")
    syntax = SYNTAX
    servers = ("acp", "serve", "web")
    chore_options = ("help", "h", "version", "v")
    chores = (
        *"auth completion db debug export import mcp models plug plugin providers".split(),
        *("session", "stats", "uninstall", "upgrade", "agent list"),
    )

    def __init__(self) -> None:
        self._proven: set[tuple[str, str]] = set()  # it takes seconds, and a hand-off starts again

    def launch(self, argv: Sequence[str], needs: Needs, host: Host) -> Launch:
        given = SYNTAX.parse(argv[1:])
        subcommand = "".join(given.operands[:1])
        if given.has("attach") or subcommand == "attach":
            raise CannotGovern("attaching leaves the agent outside this process tree; drop that")
        if needs.hooks:
            _check_switches(bool(given.switch("pure")), host.environ)
        own = _without_retries(host)
        env = {**own, _SETTINGS: _with_plugin(needs, host, unset=list(own))}
        if needs.gate and (setup := (argv[0], env[_SETTINGS])) not in self._proven:
            FLOOR.check(argv[0], host)
            with suppress(StillStarting):
                _prove_it_loads(argv[0], env, host)
            self._proven.add(setup)
        return Launch(argv, env)

    def has_task(self, argv: Sequence[str]) -> bool:
        return self.does_work(argv) and SYNTAX.parse(argv[1:]).operands[:1] == ["run"]

    def resume_command(self, session: str) -> Sequence[str]:
        return "opencode", "--session", session

    def headless(self, argv: Sequence[str]) -> Run:
        return Run(argv)

    def inherited(self, needs: Needs, host: Host) -> Mapping[str, str]:
        with suppress(CannotGovern):  # which must not keep another agent from starting
            return {_SETTINGS: _with_plugin(needs, host)}
        return {}


def is_pure(environment: Mapping[str, str]) -> bool:
    return environment.get("OPENCODE_PURE", "").lower() in ("1", "true")


def _check_switches(has_pure_flag: bool, environment: Mapping[str, str]) -> None:
    if has_pure_flag or is_pure(environment):
        switch = "--pure" if has_pure_flag else "OPENCODE_PURE"
        raise CannotGovern(f"{switch} switches OpenCode's plugins off; drop it")
    if environment.get("OPENCODE_DB") == IN_MEMORY:
        raise CannotGovern(f"OPENCODE_DB={IN_MEMORY} leaves nothing to count from; drop it")


def _without_retries(host: Host) -> dict[str, str]:
    """Return the variable that turns npm's retries off, unless the user's own code needs npm.

    With any plugin, OpenCode waits at its start for an install from npm, which retries for 75 s if
    there is no registry. Our plugin needs no package, so it must not be the cause of that wait.
    """
    in_projects = (folder / ".opencode" for folder in (Path(host.cwd), *Path(host.cwd).parents))
    folders = Path(host.home), Path(host.environ.get(EXTRA_FOLDER) or host.home), *in_projects
    kinds = "plugin", "plugins", "tool", "tools"
    scripts = (file for folder in folders for kind in kinds for file in folder.glob(f"{kind}/*"))
    has_own_code = (
        any(file.name != _FILE for file in scripts)
        or any(layer.has_plugins for layer in user_settings(CURRENT_FILES, host.home, host.cwd))
        or '"plugin"' in host.environ.get(_SETTINGS, "")
    )
    return {} if has_own_code or _RETRIES in map(str.lower, host.environ) else {_RETRIES: "0"}


def _with_plugin(needs: Needs, host: Host, unset: Sequence[str] = ()) -> str:
    """Return the caller's inline settings as JSON, with our plugin after theirs."""
    text = host.environ.get(_SETTINGS) or "{}"
    # A substitution may stand outside quotes. A number in its place is JSON both there and inside.
    numbers = {token: str(_UNLIKELY + n) for n, token in enumerate(_SUBSTITUTION.findall(text))}
    text = _SUBSTITUTION.sub(lambda token: numbers[token[0]], text)
    try:
        settings = json.loads(jsonl.without_comments(text.encode()))
        theirs = [entry for entry in settings.get("plugin", []) if not _is_ours(str(entry))]
    except (*jsonl.UNREADABLE, AttributeError, TypeError):
        raise CannotGovern(f"{_SETTINGS} is not a JSON object of settings; mend it") from None
    script = plugins.script(PLUGIN, host.hook, "run", needs.gate, unset)
    ours = Path(host.scratch({_FILE: script}), _FILE).as_uri()
    text = json.dumps(settings | {"plugin": [*theirs, ours]})
    for token, number in numbers.items():
        text = text.replace(number, token)
    return text


def _is_ours(plugin: str) -> bool:
    return f"/{SCRATCH_PREFIX}" in plugin and plugin.endswith(f"/opencode/{_FILE}")


def _prove_it_loads(program: str, env: Mapping[str, str], host: Host) -> None:
    """Start OpenCode, and raise CannotGovern unless our plugin answers.

    OpenCode silently skips a plugin that fails to load. On a busy machine it can also exit without
    an answer from a sound one, so a single silence proves nothing.
    """
    probing = {**host.environ, **env, "HYDRAD_PROBE": "1"}
    command = [program, "debug", "config"]
    if not any(host.ask(command, [], _is_proof, probing) for _ in range(_PROBES)):
        raise CannotGovern(
            "OpenCode did not load hydrad's plugin; `opencode debug config` may say why"
        )


def _is_proof(line: Mapping[str, object]) -> bool:
    return line.get("hydrad") == "run"
