"""The setting `notify`. It is read apart, so that a mistake in it costs the others nothing.

A URL can hold a secret and can be typed in any place, so no error repeats what was typed.
"""

import difflib
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_args

from hydrad.config import units, yamlfile
from hydrad.errors import ConfigError
from hydrad.protocol.records import ActivityName

DESKTOP = "desktop"
TOPICS = *get_args(ActivityName), "budget", "quota", "context", "run"
DEFAULT_AFTER = 30.0
MOST_ENTRIES = 100

_EXAMPLE = '{to: "ntfy://TOPIC", when: [waiting, budget], after: 2m}'


@dataclass(frozen=True)
class Entry:
    place: str  # in the file, which stands for the URL in all that is shown
    to: str = field(repr=False)
    when: frozenset[str] | None = None  # None is all that needs a person
    after: float = DEFAULT_AFTER


def read_notify(path: Path) -> list[Entry]:
    """Return the entries in a settings file. Only Apprise can tell whether a URL is good."""
    document = yamlfile.load(path, with_notify=True) or {}
    values = [value for key, value in document.items() if yamlfile.field_name(key) == "notify"]
    if len(values) > 1:
        raise ConfigError(f"{path}: `notify` is given twice; keep one")
    if not (values and values[0]):
        return []
    listed = values[0] if isinstance(values[0], list) else values
    if len(listed) > MOST_ENTRIES:
        raise ConfigError(f"{path}: `notify` has {len(listed)} entries; keep {MOST_ENTRIES}")
    return [_entry(x, f"{path}: `notify`, entry {number}") for number, x in enumerate(listed, 1)]


def _entry(entry: object, place: str) -> Entry:
    if isinstance(entry, str):
        entry = {"to": entry}
    if not isinstance(entry, dict):
        raise ConfigError(f"{place}: write it as in `{_EXAMPLE}`")
    fields = {_choose(key, ("to", "when", "after"), place, "field"): x for key, x in entry.items()}
    if len(fields) < len(entry):
        raise ConfigError(f"{place}: a field is given twice; keep one")
    to = fields["to"].strip() if isinstance(fields.get("to"), str) else ""
    if to.lower() == DESKTOP:
        to = DESKTOP
    elif "://" not in to or not to.isprintable():
        raise ConfigError(f'{place}: `to`: give `desktop`, or a URL such as "ntfy://TOPIC"')
    elif re.search(r"[,\s]\w+://", to):  # the first service would be sent the second's secret
        raise ConfigError(f"{place}: `to`: give each URL an entry of its own")
    when = _topics(fields["when"], f"{place}: `when`") if "when" in fields else None
    try:
        return Entry(place, to, when, units.parse_seconds(fields.get("after", DEFAULT_AFTER)))
    except ValueError:
        raise ConfigError(f"{place}: `after`: give a duration, such as 30s or 2m") from None


def _topics(value: Any, place: str) -> frozenset[str]:
    words = value.replace(",", " ").split() if isinstance(value, str) else value
    if not (words and isinstance(words, list)):
        raise ConfigError(f"{place}: give a list, such as [waiting, budget], or remove it")
    return frozenset(_choose(word, TOPICS, place, "value") for word in words)


def _choose(typed: object, choices: tuple[str, ...], place: str, kind: str) -> str:
    if (word := yamlfile.field_name(typed)) in choices:
        return word
    close = difflib.get_close_matches(word[:80], choices, 1)
    fix = f"did you mean `{close[0]}`?" if close else f"use one of {', '.join(choices)}"
    raise ConfigError(f"{place}: unknown {kind}; {fix}")
