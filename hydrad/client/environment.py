"""The variables that give hydrad's hooks to an agent, whatever starts it."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson

from hydrad.agents import AGENTS
from hydrad.agents.interface.agent import Agent
from hydrad.agents.interface.launching import Needs
from hydrad.client.upgrades import lasting_hook
from hydrad.protocol import encode
from hydrad.system.files import write_atomically

_ADDED = "HYDRAD_ADDED"  # each variable that was set for it, with our value and the one before
_FOR_THE_HOOK = "HYDRAD_", "XDG_STATE_HOME", "XDG_RUNTIME_DIR"


class FileHost:
    """This machine as a launcher's `Host` that writes files, but runs no program."""

    def __init__(
        self,
        agent: Agent,
        environ: Mapping[str, str],
        scratch: Callable[[], Path],
        run_variables: Mapping[str, str],
    ) -> None:
        self.environ, self.cwd = environ, _working_folder()
        self.home = str(agent.home)
        self.hook = str(lasting_hook())
        found = {name: value for name, value in environ.items() if name.startswith(_FOR_THE_HOOK)}
        self.hook_variables = {**found, **run_variables}
        self._name, self._scratch = agent.name, scratch

    def scratch(self, documents: Mapping[str, object]) -> str:
        folder = self._scratch() / self._name
        folder.mkdir(parents=True, exist_ok=True)
        for name, document in documents.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            data = document if isinstance(document, bytes) else encode(document)
            write_atomically(folder / name, data, durable=False)  # a client may be reading it
        return str(folder)

    def output(self, argv: Sequence[str]) -> str:
        return ""

    def ask(
        self,
        argv: Sequence[str],
        requests: Sequence[dict[str, Any]],
        is_answer: Callable[[dict[str, Any]], bool],
        env: Mapping[str, str] | None = None,
    ) -> dict[str, Any] | None:
        return None


def _working_folder() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:  # as when a worktree is removed; it holds no settings then
        return "/"


def for_every_agent(run: str, socket: str, flags: Sequence[str], scratch: Path) -> dict[str, str]:
    """To be laid over this process's own environment."""
    # The id tells of a budget above the run, also of one that this environment does not name.
    needs = Needs.inherited({**os.environ, "HYDRAD_RUN": run}, flags)
    env = without_additions(dict(os.environ))
    # Each run counts levels from its own first agent.
    variables = {"HYDRAD_RUN": run, "HYDRAD_SOCKET": socket, "HYDRAD_LEVEL": ""} | needs.variables()
    added: dict[str, str] = {}
    for agent in AGENTS.values():
        if agent.launcher and agent.launcher.may_inherit(()):
            host = FileHost(agent, env, lambda: scratch, variables)
            added |= agent.launcher.inherited(needs, host)
        if agent.service:
            added |= agent.service.switched_off
    return variables | removable(added, env)


def removable(added: dict[str, str], before: Mapping[str, str]) -> dict[str, str]:
    """The variables, and one more by which `without_additions` knows them."""
    undo = {name: [value, before.get(name)] for name, value in added.items()}
    with suppress(orjson.JSONEncodeError):  # a value that is no text stays as we set it
        return added | {_ADDED: orjson.dumps(undo).decode()} if added else added
    return added


def without_additions(env: dict[str, str]) -> dict[str, str]:
    """Or an agent that is equipped inside a run would have each hook twice."""
    with suppress(ValueError, TypeError, AttributeError):
        for name, (ours, before) in orjson.loads(env.pop(_ADDED, "{}")).items():
            if env.get(name) == ours:
                del env[name]
                env |= {} if before is None else {name: before}
    return env
