"""The setting `budgets`. A mistake in it is refused with the entry, the field and the fix."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast, get_args

from hydrad.budget.limits import COST, QUOTA, REPEATS, TOKENS
from hydrad.budget.quota import QuotaLimit
from hydrad.budget.standing import StandingBudget
from hydrad.config import units, yamlfile
from hydrad.errors import ConfigError
from hydrad.protocol.points import stop_point
from hydrad.protocol.records import Per
from hydrad.system.repositories import project_of

MOST_BUDGETS = 100
LONGEST_NAME = 100

_EXAMPLE = "{name: daily, per: day, max_cost: 50}"
_LIMITS = {limit.field: limit for limit in (COST, TOKENS, REPEATS)}
_ONLY_PER_SESSION = REPEATS.field, QUOTA.field, "stop_at", "advise"
_FIELDS = "name", "per", "project", "agent", *_LIMITS, QUOTA.field, "stop_at", "advise", "action"


def read_budgets(value: object, path: Path, agents: tuple[str, ...]) -> list[StandingBudget]:
    if not isinstance(value, list):
        raise ConfigError(f"{path}: `budgets` must be a list; start each line as in `- {_EXAMPLE}`")
    if len(value) > MOST_BUDGETS:
        raise ConfigError(f"{path}: `budgets` has {len(value)} entries; keep {MOST_BUDGETS}")
    budgets: dict[str, StandingBudget] = {}
    for number, entry in enumerate(value, 1):
        budget = _budget(entry, f"{path}: `budgets`, entry {number}", agents)
        if budgets.setdefault(budget.name, budget) is not budget:
            where = f"{path}: `budgets`, entry {number}: `name`"
            raise ConfigError(f"{where}: an earlier entry is called {budget.name!r}; rename one")
    return list(budgets.values())


def _budget(entry: object, where: str, agents: tuple[str, ...]) -> StandingBudget:
    if not isinstance(entry, dict):
        raise ConfigError(f"{where}: write it as in `{_EXAMPLE}`, with a space after each colon")
    if isinstance(name := entry.get("name"), str):
        where += f" ({name[:LONGEST_NAME]!r})"
    fields = _fields_of(entry, where)

    def read(field: str, parse: Callable[[Any], Any]) -> Any:
        try:
            return parse(fields[field]) if field in fields else None
        except ValueError as error:
            raise ConfigError(f"{where}: `{field}`: {error}") from None

    def choice(field: str, choices: tuple[str, ...]) -> Any:
        return read(
            field, lambda x: yamlfile.choose(x, choices, f"{where}: `{field}`: unknown value")
        )

    limits = {x: read(x, units.BY_KIND[_LIMITS[x].kind]) for x in _LIMITS if x in fields}
    if quota := read(QUOTA.field, QuotaLimit.parse):
        limits[QUOTA.field] = quota.pct
    project = read("project", _folder)
    budget = StandingBudget(
        read("name", _name),
        cast(Per, choice("per", get_args(Per))),
        limits,
        project,
        project and project_of(project),
        choice("agent", agents),
        read("stop_at", lambda typed: stop_point(str(typed))),
        bool(read("advise", _switch)),
        choice("action", ("stop", "warn")) or "stop",
        quota and quota.window,
    )
    for field in _ONLY_PER_SESSION if budget.per != "session" else ():
        if fields.get(field) or field in limits:
            raise ConfigError(
                f"{where}: `{field}` needs `per: session`; give it an entry of its own"
            )
    if limits.get(REPEATS.field, 2) < 2:
        raise ConfigError(f"{where}: `{REPEATS.field}`: give 2 or more, such as 8")
    if not (limits or budget.stop_at):
        raise ConfigError(f"{where}: it has no limit; add one, such as `max_cost: 50`")
    return budget


def _fields_of(entry: dict[Any, Any], where: str) -> dict[str, Any]:
    """Return an entry under our spelling of its keys. An empty value would switch a limit off."""
    fields: dict[str, Any] = {}
    for key, value in entry.items():
        if value is None and str(key).isdecimal() and fields:
            problem = f"`{next(reversed(fields))}`: within braces, a comma ends a value"
            raise ConfigError(f"{where}: {problem}; write the number without one")
        field = yamlfile.choose(key, _FIELDS, f"{where}: unknown field")
        if field in fields:
            raise ConfigError(f"{where}: `{field}` is given twice; keep one")
        if value is None:
            raise ConfigError(f"{where}: `{field}` is empty; give it a value, or remove it")
        fields[field] = value
    for field in "name", "per":
        if field not in fields:
            raise ConfigError(f"{where}: `{field}` is missing; add it, as in `{_EXAMPLE}`")
    return fields


def _name(typed: object) -> str:
    name = typed.strip() if isinstance(typed, str) else ""
    if not (name and name.isprintable() and len(name) <= LONGEST_NAME) or name.startswith("-"):
        raise ValueError(f"give a word of up to {LONGEST_NAME} characters, such as daily")
    return name


def _folder(typed: object) -> str:
    if not (isinstance(typed, str) and typed.startswith(("/", "~/")) and typed.isprintable()):
        raise ValueError("give a folder's path that starts with / or ~/")
    return os.path.realpath(os.path.expanduser(typed))


def _switch(typed: object) -> bool:
    if not isinstance(typed, bool):
        raise ValueError("write true or false")
    return typed
