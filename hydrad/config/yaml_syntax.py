"""Parsing YAML. It is apart from `yamlfile` as PyYAML is slow to import, and few need it."""

import codecs
import re
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import yaml

from hydrad.config.yamlfile import field_name, unless_url
from hydrad.errors import ConfigError

_NOTIFY_KEY = re.compile(r"""["']?notify["']? *:""", re.IGNORECASE)
# Any other key, or one that must not be lost for being indented by mistake.
_NEXT_KEY = re.compile(r"[^-#\s\]}]|\s*(budgets|models) *:", re.IGNORECASE)


class _Loader(yaml.SafeLoader):
    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        """PyYAML would let the last of two equal keys win, silently."""
        node = super().compose_mapping_node(anchor)
        seen: set[Hashable] = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    problem = f"`{unless_url(key.value)}` is given twice; keep one"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return node


# Numbers stay text for `units`: YAML 1.1 reads 1:30 as 90, 0200 as 128 and 1e6 as a string.
for _tag in "int", "float":
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: node.value)


def parse(content: bytes, path: Path, is_ours: bool, with_notify: bool) -> object:
    """Return the document in a file's content. Raises ConfigError.

    Bad syntax within `notify`, as from a URL with no quotes, only leaves that setting out, unless
    it is wanted.
    """
    try:
        return _parse(content, path, is_ours)
    except ConfigError as error:
        rest = _parse(_blank_notify(content), path, is_ours)
        if not with_notify:
            return rest
        place = str(error).partition(": not valid YAML")[0]  # the rest may quote a URL
        fix = "put each URL in quotes, indent with spaces, and give no key twice"
        raise ConfigError(f"{place}: `notify` is not valid YAML; {fix}") from None


def without_notify(content: bytes, path: Path) -> bytes:
    """Return good settings in a form that holds no URL."""
    if b"notify" not in content.lower().replace(b"\0", b""):  # UTF-16 has NULs
        return content
    document = parse(content, path, is_ours=False, with_notify=False)
    items = document.items() if isinstance(document, dict) else ()
    rest = {key: value for key, value in items if field_name(key) != "notify"}
    return yaml.safe_dump(rest, sort_keys=False).encode()


def _blank_notify(content: bytes) -> str:
    """Return the text with empty lines in place of those of `notify`."""
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = content.decode("utf-16", "replace") if is_wide else None
    lines, is_inside = [], False
    for line in (text or content.decode("utf-8-sig", "surrogateescape")).split("\n"):
        if _NEXT_KEY.match(line):
            is_inside = _NOTIFY_KEY.match(line) is not None
        lines.append("" if is_inside else line)
    return "\n".join(lines)


def _parse(content: bytes | str, path: Path, is_ours: bool) -> object:
    loader = yaml.CSafeLoader if is_ours and yaml.__with_libyaml__ else _Loader
    try:
        return yaml.load(content, loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ConfigError(f"{path}, line {line}: not valid YAML: {error.problem}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise ConfigError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from None
    except (AttributeError, LookupError, TypeError):  # how PyYAML meets `!!bool maybe`
        raise ConfigError(f"{path}: not valid YAML: a value does not fit its `!!` tag") from None
