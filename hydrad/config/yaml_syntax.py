"""Parsing YAML. It is apart from `yamlfile` as PyYAML is slow to import, and few need it."""

from collections.abc import Hashable
from pathlib import Path
from typing import Any

import yaml

from hydrad.errors import ConfigError


class _Loader(yaml.SafeLoader):
    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        """PyYAML would let the last of two equal keys win, silently."""
        node = super().compose_mapping_node(anchor)
        seen: set[Hashable] = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    problem = f"`{key.value}` is given twice; keep one"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return node


# Numbers stay text for `units`: YAML 1.1 reads 1:30 as 90, 0200 as 128 and 1e6 as a string.
for _tag in "int", "float":
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: node.value)


def parse(content: bytes, path: Path, is_ours: bool) -> object:
    """Return the document in a file's content. Raises ConfigError."""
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
