"""Reading a YAML file that a person wrote, with errors that name the file and the field."""

import difflib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from hydrad.config import units
from hydrad.errors import ConfigError
from hydrad.system.files import read_document

T = TypeVar("T")

MAX_SIZE = 1 << 20


class Tokens(int):
    """A field that takes `200k`."""


class Size(int):
    """A field that takes `10MB`."""


class Seconds(float):
    """A field that takes `30m`."""


class Dollars(float):
    """A field that takes `$3.50`, and 0."""


_PARSERS: dict[type, Callable[[object], float]] = {
    Tokens: units.parse_tokens,
    Size: units.parse_bytes,
    Seconds: units.parse_seconds,
    Dollars: units.parse_dollars,
}


def load(path: Path, is_ours: bool = False, with_notify: bool = False) -> dict[Any, Any] | None:
    """The file's top-level mapping; None if there is no such file.

    One that `is_ours` needs no checks, and libyaml reads it ten times as fast.
    """
    try:
        content = read_document(path, MAX_SIZE)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise ConfigError(f"{path}: cannot be read: {error.strerror}") from None
    from hydrad.config.yaml_syntax import parse

    document = parse(content, path, is_ours, with_notify)
    if document is not None and not isinstance(document, dict):
        raise ConfigError(f"{path}: expected `name: value` lines, with a space after the colon")
    return document or {}


def convert(value: object, kind: type[T], where: str) -> T:
    try:
        return msgspec.convert(value, kind, strict=False, dec_hook=_quantity)
    except msgspec.ValidationError as error:
        problem, _, field = str(error).partition(" - at `$")
        field = field.strip("`.")
        raise ConfigError(f"{where}: {f'`{field}`: ' if field else ''}{problem}") from None


def choose(typed: object, choices: tuple[str, ...], complaint: str) -> str:
    """Return the choice that was typed, or refuse it with the nearest one."""
    word = field_name(typed)
    for choice in choices:
        if choice.replace("-", "_") == word:
            return choice
    close = difflib.get_close_matches(word[:80], choices, 1)
    fix = f"did you mean `{close[0]}`?" if close else f"use one of {', '.join(choices)}"
    raise ConfigError(f"{complaint} {unless_url(_as_text(typed))[:80]!r}; {fix}")


def unless_url(typed: str) -> str:
    """Return text that is safe to show. A URL that has strayed from `notify` may hold a secret."""
    return "a URL" if "://" in typed else typed


def field_name(typed: object) -> str:
    """Return a key as our fields are spelt: case, and `-` for `_`, make no difference."""
    return _as_text(typed).strip().lower().replace("-", "_").replace(" ", "_")


def _as_text(typed: object) -> str:
    return str(typed) if isinstance(typed, str | bool) else type(typed).__name__


def _quantity(kind: type, value: object) -> object:
    amount = _PARSERS[kind](value)
    if amount <= 0 and kind is not Dollars:
        raise ValueError("must be more than 0")
    return kind(amount)
