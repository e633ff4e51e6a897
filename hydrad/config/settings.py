"""The optional config.yaml."""

from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from msgspec import Meta, Struct
from msgspec.structs import replace

from hydrad.budget.standing import StandingBudget
from hydrad.config import yamlfile
from hydrad.config.budgets import read_budgets
from hydrad.config.models import Model, read_models
from hydrad.config.yamlfile import Seconds, Size, Tokens
from hydrad.config.zones import zone_name
from hydrad.context import DEFAULT_WINDOW
from hydrad.context.risk import RiskModel
from hydrad.errors import ConfigError

LogLevel = Literal["debug", "info", "warning", "error"]

MOST_LOG_FILES = 100

_CHOICES = {"risk_model": get_args(RiskModel), "log_level": get_args(LogLevel)}


class Settings(Struct, frozen=True):
    risk_model: RiskModel = "combined"
    idle_timeout: Seconds = Seconds(3600)
    stall_after: Seconds = Seconds(900)
    default_window: Tokens = Tokens(DEFAULT_WINDOW)
    roots: dict[str, list[str]] = {}
    event_log_size: Size = Size(16 << 20)
    event_log_files: Annotated[int, Meta(ge=2, le=MOST_LOG_FILES)] = 5
    log_level: LogLevel = "info"
    models: list[Model] = []
    budgets: list[StandingBudget] = []
    timezone: str | None = None  # the machine's

    def __post_init__(self) -> None:
        for name, example in ("default_window", "200k"), ("event_log_size", "16MB"):
            if getattr(self, name) < 1000:
                raise ValueError(f"`{name}` is under 1,000; give it a unit, as in {example}")


NAMES = *Settings.__struct_fields__, "notify"


def load_settings(path: Path, agents: tuple[str, ...], external: str = "external") -> Settings:
    """Read the settings. `roots` may name one of `agents`, and a budget `external` too.

    An error stops short of a URL, which may hold a secret. If the line `notify:` is lost,
    YAML joins the URLs below it to the setting above.
    """
    try:
        return _settings(yamlfile.load(path) or {}, path, agents, external)
    except ConfigError as error:
        start, has_url, _ = str(error).partition("://")
        if has_url:
            raise ConfigError(f"{start}://...; a URL belongs under `notify`") from None
        raise


def _settings(
    document: dict[Any, Any], path: Path, agents: tuple[str, ...], external: str
) -> Settings:
    fields = {}
    for key, value in document.items():
        name = yamlfile.choose(key, NAMES, f"{path}: unknown setting")
        if name == "notify":  # see `read_notify`
            continue
        if name in fields:
            raise ConfigError(f"{path}: `{name}` is given twice; keep one")
        if value is None:
            continue
        if name in _CHOICES:
            value = yamlfile.choose(value, _CHOICES[name], f"{path}: `{name}`: unknown value")
        elif name == "roots":
            value = _roots(value, path, agents)
        elif name == "timezone":
            value = zone_name(value, f"{path}: `timezone`")
        elif name == "models":
            value = read_models(value, path, in_settings=True)
        fields[name] = value
    budgets = read_budgets(fields.pop("budgets", []), path, (*agents, external))
    return replace(yamlfile.convert(fields, Settings, str(path)), budgets=budgets)


def _roots(value: Any, path: Path, agents: tuple[str, ...]) -> dict[str, list[str]]:
    if not isinstance(value, dict):
        raise ConfigError(
            f"{path}: `roots`: name the agent, as in `roots: {{{agents[0]}: [~/transcripts]}}`"
        )
    roots: dict[str, list[str]] = {}
    for key, folders in value.items():
        agent = yamlfile.choose(key, agents, f"{path}: `roots`: unknown agent")
        where = f"{path}: `roots.{agent}`"
        listed = [folders] if isinstance(folders, str) else folders or []
        for folder in yamlfile.convert(listed, list[str], where):
            if not folder.startswith(("/", "~/")) or not folder.isprintable():
                raise ConfigError(f"{where}: {folder!r} must be a path that starts with / or ~/")
            roots.setdefault(agent, []).append(str(Path(folder).expanduser()))
    return roots
