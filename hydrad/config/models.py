"""A `models:` list, as config.yaml and the registry files have it."""

import difflib
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from hydrad.config import yamlfile
from hydrad.config.yamlfile import Dollars, Tokens
from hydrad.context import DEFAULT_WINDOW
from hydrad.errors import ConfigError
from hydrad.spend.rates import Rates

OLLAMA_WINDOW = 32_768
LOWEST_PRICE = 0.0001  # dollars a million tokens; a lower figure is surely for one token

_EXAMPLE_PRICE = "`price: {input: 0.60, output: 2.20}`"


class OwnPrice(Struct, frozen=True):
    """Dollars a million tokens. A kind that is left out costs as much as input."""

    input: Dollars
    output: Dollars
    cache_read: Dollars | None = None
    cache_write: Dollars | None = None

    @property
    def rates(self) -> Rates:
        read, write = (self.input if x is None else x for x in (self.cache_read, self.cache_write))
        return Rates(*map(float, (self.input, write, read, self.output, write)))


class Model(Struct, frozen=True):
    id: str
    provider: str = ""
    context_window: Tokens | None = None
    long_window: Tokens | None = None
    price: OwnPrice | None = None

    @property
    def window(self) -> int:
        default = OLLAMA_WINDOW if self.provider.strip().lower() == "ollama" else DEFAULT_WINDOW
        return int(self.context_window or default)


def read_models(entries: object, path: Path, in_settings: bool = False) -> list[Model]:
    """Check the entries of a `models:` list, and merge those that are for the same model.

    A list `in_settings` may have one id for several providers. It is also checked for slips that
    a registry file has always been allowed, as that file is Hydra's too.
    """
    if not isinstance(entries, list):
        raise ConfigError(f"{path}: needs a `models:` list, with a `- id: …` entry for each model")
    models: dict[tuple[str, str], Model] = {}
    for number, entry in enumerate(entries, 1):
        where = f"{path}: `models` entry {number}" if in_settings else f"{path}: entry {number}"
        if not isinstance(entry, dict):
            raise ConfigError(f"{where}: write it as `- {{id: my-model, context_window: 128k}}`")
        if isinstance(entry.get("id"), str):
            where += f" ({entry['id']})"
        model = yamlfile.convert(_fields(entry, where, in_settings), Model, where)
        model = replace(model, id=model.id.strip())
        if in_settings:
            _refuse_slips(model, where)
        key = model.id, model.provider.strip().lower() if in_settings else ""
        if (first := models.setdefault(key, model)).window != model.window:
            raise ConfigError(f"{where}: listed twice with different windows; keep one")
        if first.price and model.price and first.price.rates != model.price.rates:
            raise ConfigError(f"{where}: listed twice with different prices; keep one")
        models[key] = replace(first, price=first.price or model.price)
    return list(models.values())


def _fields(entry: dict[Any, Any], where: str, in_settings: bool) -> dict[str, Any]:
    """Return an entry's fields. Other keys are ignored, since Hydra's entries have more."""
    fields = {}
    for key, value in entry.items():
        name = yamlfile.field_name(key) if in_settings else key
        if name in fields:
            raise ConfigError(f"{where}: `{name}` is given twice; keep one")
        if name in Model.__struct_fields__:
            fields[name] = value
        elif in_settings:
            _refuse_misspelt(name, where)
    if fields.get("context_window") == "0":  # Hydra's way of leaving it out
        del fields["context_window"]
    if fields.get("price") is not None:
        fields["price"] = _price_fields(fields["price"], f"{where}: `price`")
    return {name: value for name, value in fields.items() if value is not None}


def _price_fields(price: object, where: str) -> dict[str, Any]:
    fix = f"give dollars a million tokens, as in {_EXAMPLE_PRICE}"
    if not isinstance(price, dict):
        raise ConfigError(f"{where}: {fix}")
    fields = {}
    for key, value in price.items():
        if str(key).isdecimal():  # YAML splits `{input: 0,60}` at the comma
            raise ConfigError(f"{where}: write decimals with a point, as in {_EXAMPLE_PRICE}")
        name = yamlfile.choose(key, OwnPrice.__struct_fields__, f"{where}: unknown field")
        if name in fields:
            raise ConfigError(f"{where}: `{name}` is given twice; keep one")
        fields[name] = value
    for name in "input", "output":
        if fields.get(name) is None:
            raise ConfigError(f"{where}: `{name}` is missing; {fix}")
    return fields


def _refuse_misspelt(key: str, where: str) -> None:
    if key in (*OwnPrice.__struct_fields__, "cost", "pricing"):
        raise ConfigError(f"{where}: unknown field `{key}`; write {_EXAMPLE_PRICE}")
    if key in ("window", "context"):
        raise ConfigError(f"{where}: unknown field `{key}`; did you mean `context_window`?")
    if close := difflib.get_close_matches(key[:80], Model.__struct_fields__, 1, cutoff=0.78):
        raise ConfigError(f"{where}: unknown field {key[:80]!r}; did you mean `{close[0]}`?")


def _refuse_slips(model: Model, where: str) -> None:
    if not model.id:
        raise ConfigError(
            f"{where}: `id` is empty; give the model's id as `hydrad status` shows it"
        )
    if model.context_window and model.context_window < 1000:
        raise ConfigError(f"{where}: `context_window` is under 1,000; give it a unit, as in 128k")
    for name in OwnPrice.__struct_fields__:
        if 0 < (amount := getattr(model.price, name, None) or 0) < LOWEST_PRICE:
            raise ConfigError(
                f"{where}: `price.{name}`: {amount:g} looks like the price of one token; "
                f"give that of a million, {amount * 1e6:g}"
            )
