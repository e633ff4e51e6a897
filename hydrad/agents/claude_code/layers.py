"""Claude Code's flags and settings files, cut down to what sets its window.

Nothing else is kept, because a command line or a file can hold a prompt or a secret.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Annotated, Any, Literal

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType
from msgspec.structs import replace

from hydrad.agents.claude_code.arguments import SYNTAX
from hydrad.agents.interface.sizing import SettingsFiles

MANAGED = "/etc/claude-code/managed-settings.json"
MANAGED_FOLDER = "/etc/claude-code/managed-settings.d"
TIERS = "user", "project", "local"
VARIABLES = (
    "ANTHROPIC_MODEL",
    "CLAUDE_CODE_AUTO_COMPACT_WINDOW",
    "CLAUDE_CODE_DISABLE_1M_CONTEXT",
    "CLAUDE_CODE_DISABLE_UNKNOWN_MODEL_WINDOW_ENFORCEMENT",
    "CLAUDE_CODE_MAX_CONTEXT_TOKENS",
    "CLAUDE_CODE_MAX_OUTPUT_TOKENS",
    "CLAUDE_CODE_RESTRICTED",
    "CLAUDE_AUTOCOMPACT_PCT_OVERRIDE",
    "DISABLE_AUTO_COMPACT",
    "DISABLE_COMPACT",
    *(f"ANTHROPIC_DEFAULT_{alias}_MODEL" for alias in ("OPUS", "SONNET", "HAIKU", "FABLE")),
)
_WINDOW_FLAGS = (
    "--model",
    "--autocompact",
    "--settings",
    "--setting-sources",
    "--betas",
    "--restricted",
    "--managed-settings",
)
_TOKENS = re.compile(r"\s*(\d{1,12}(?:\.\d+)?(?:e\d)?)\s*([km]?)", re.IGNORECASE)


class Layer(Struct, frozen=True, omit_defaults=True):
    """One settings file."""

    window: int | None = None
    by_model: dict[str, int] = {}  # 0 for "auto"
    compacts: bool | None = None
    env: dict[str, str] = {}
    deployments: dict[str, str] = {}  # a provider's own id, to the model behind it
    doubtful: bool = False  # it has keys that we cannot check, so the client may have dropped it


class Flags(Struct, frozen=True, omit_defaults=True):
    window: int | None = None  # 0 for "auto"
    settings: Layer | str | None = None  # given inline, or a path
    tiers: tuple[str, ...] = TIERS
    long_beta: bool = False
    defines_agents: bool = False
    env: dict[str, str] = {}  # the shell's, before any settings file is applied
    hidden: bool = False  # the command line, or the file that it names, could not be read
    model: str = ""


class _Checked(Struct, rename="camel"):
    """The part of the client's schema that we have measured. A breach costs the whole file."""

    class Permissions(Struct, rename="camel"):
        allow: list[Any] = []
        deny: list[Any] = []
        ask: list[Any] = []
        default_mode: Literal[
            "default", "manual", "acceptEdits", "auto", "bypassPermissions", "dontAsk", "plan"
        ] = "default"

    class StatusLine(Struct):
        type: Literal["command"]
        command: str
        padding: float = 0

    model: str = ""
    output_style: str = ""
    env: dict[str, Any] = {}
    model_overrides: dict[str, str] = {}
    enabled_plugins: dict[str, bool | list[str]] = {}
    permissions: Permissions | UnsetType = UNSET
    status_line: StatusLine | UnsetType = UNSET
    cleanup_period_days: Annotated[int, Meta(ge=1)] = 1
    auto_compact_enabled: bool = True
    always_thinking_enabled: bool = True
    disable_all_hooks: bool = False
    include_co_authored_by: bool = True


# The client skips a bad value of these and keeps the rest of the file.
_FORGIVEN = "$schema", "autoCompactWindow", "modelSettings", "effortLevel", "theme"
_CHECKED = {*_Checked.__struct_encode_fields__, *_FORGIVEN, "hooks"}


def read_layer(tier: str, document: dict[str, Any]) -> Layer:
    """Empty if the client rejects the file."""
    if tier == "global":  # `.claude.json`, where `/config` used to save
        document = {key: document.get(key) for key in ("env", "autoCompactEnabled")}
    validated = tier not in ("global", "managed")
    if validated:
        try:
            msgspec.convert(document, _Checked)
        except msgspec.ValidationError:
            return Layer()
    models = {name: _table(table) for name, table in _table(document.get("modelSettings")).items()}
    sizes = {name: _window(table.get("autoCompactWindow")) for name, table in models.items()}
    compacts = document.get("autoCompactEnabled")
    layer = Layer(
        _window(document.get("autoCompactWindow")) or None,
        {name: size for name, size in sizes.items() if size is not None},
        compacts if isinstance(compacts, bool) else None,
        {name: str(v) for name, v in _table(document.get("env")).items() if name in VARIABLES},
        {str(own): id for id, own in _table(document.get("modelOverrides")).items()},
    )
    if validated and layer != Layer() and not _is_all_checked(document):
        return replace(layer, doubtful=True)
    return layer


_READERS = {tier: partial(read_layer, tier) for tier in ("global", *TIERS, "flag", "managed")}


def read_flags(args: Sequence[str], environ: Mapping[str, str]) -> Flags:
    """`args` is the command line after the program. The last use of a flag counts."""
    given = list(window_options(args))
    last = dict(given)
    window = None
    if "--autocompact" in last:
        window = tokens(last["--autocompact"]) or 0
        window *= 1000 if window <= 1000 else 1  # `200` is short for 200k
    settings: Layer | str | None = last.get("--settings")
    if isinstance(settings, str) and settings.lstrip().startswith("{"):
        try:
            settings = read_layer("flag", msgspec.json.decode(settings))
        except (ValueError, RecursionError):
            settings = None
    named = "" if "--restricted" in last else last.get("--setting-sources", ",".join(TIERS))
    betas = [value for flag, value in given if flag == "--betas"]
    tiers = tuple(tier for tier in TIERS if tier in named)
    long_beta = any("context-1m" in beta for beta in betas)
    defines_agents = SYNTAX.parse(args).has("--agents")
    env = {name: environ[name][:500] for name in VARIABLES if name in environ}
    hidden = "--managed-settings" in last
    model = last.get("--model", "")[:500]
    return Flags(window, settings, tiers, long_beta, defines_agents, env, hidden, model)


def window_options(args: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yield the flags that bear on the window, each with its value."""
    return ((flag, value) for flag, value in SYNTAX.parse(args).pairs() if flag in _WINDOW_FLAGS)


def gather(
    files: SettingsFiles, home: str, cwd: str | None, flags: Flags, env: Mapping[str, str]
) -> tuple[Flags, list[tuple[str, Layer]]]:
    """Each layer that the client reads, with its tier, weakest first."""
    own = [("user", f"{home}/settings.json")]
    if cwd:
        folders = dict.fromkeys((cwd, files.repository(cwd) or cwd))
        own.append(("project", f"{cwd}/.claude/settings.json"))
        own += [("local", f"{folder}/.claude/settings.local.json") for folder in folders]
    tiers = () if is_on({**flags.env, **env}.get("CLAUDE_CODE_RESTRICTED")) else flags.tiers
    drop_ins = [n for n in sorted(files.names(MANAGED_FOLDER)) if n.endswith(".json")]
    sources: list[tuple[str, Layer | str | None]] = [
        ("global", f"{home.removesuffix('/.claude')}/.claude.json"),
        *((tier, path) for tier, path in own if tier in tiers),
        ("flag", flags.settings),
        ("managed", MANAGED),
        *(("managed", f"{MANAGED_FOLDER}/{name}") for name in drop_ins if name[0] != "."),
    ]
    found = []
    for tier, source in sources:
        layer = _load(files, tier, cwd, source) if isinstance(source, str) else source
        if layer is not None:
            found.append((tier, layer))
        elif tier == "flag" and source:  # a temporary file, removed since the client read it
            flags = replace(flags, hidden=True)
    return flags, found


def _load(files: SettingsFiles, tier: str, cwd: str | None, name: str) -> Layer | None:
    path = name if name.startswith("/") else f"{cwd or ''}/{name}"
    layer = files.read(path, reader := _READERS[tier])
    # A client that started before the file broke still has it, and a later one has not.
    return replace(layer, doubtful=True) if layer and files.is_broken(path, reader) else layer


def is_on(value: object) -> bool:
    return str(value).strip().lower() in ("1", "true", "yes", "on")


def tokens(text: str | None) -> int | None:
    """A variable's size. The client takes `300k`, `3e5` and `300,000`, and ignores 0."""
    found = _TOKENS.match((text or "").replace(",", "").replace("_", ""))
    unit = {"": 1, "k": 1000, "m": 1_000_000}
    return min(int(float(found[1]) * unit[found[2].lower()]), 10**12) or None if found else None


def _is_all_checked(document: dict[str, Any]) -> bool:
    """A malformed hook that could block a tool also costs the file, so only plain ones pass."""
    groups = [g for event in _table(document.get("hooks")).values() for g in _items(event)]
    handlers = [_table(h) for group in groups for h in _items(_table(group).get("hooks"))]
    return (
        document.keys() <= _CHECKED
        and _table(document.get("permissions")).keys() <= {"allow", "deny", "ask", "defaultMode"}
        and all(h.get("type") == "command" and isinstance(h.get("command"), str) for h in handlers)
    )


def _window(value: object) -> int | None:
    if value == "auto":
        return 0
    return value if isinstance(value, int) and 100_000 <= value <= 10**12 else None


def _table(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _items(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]
