"""Command lines as the yargs library reads them, which Gemini CLI and Qwen Code use."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

_OPTION = re.compile(r"(--[A-Za-z][\w-]*|-[A-Za-z]+)(?:=(.*))?", re.DOTALL)


class Item(NamedTuple):
    name: str  # an option's long name, without dashes; empty for a plain word
    values: list[str]

    def spelt(self) -> list[str]:
        """With `=`, so that no word beside it can be taken for its value."""
        if not self.name:
            return self.values
        dashes = "-" if len(self.name) == 1 else "--"
        return [f"{dashes}{self.name}={value}" for value in self.values] or [dashes + self.name]


class Arguments(list[Item]):
    def has(self, *names: str) -> bool:
        return any(item.name in names for item in self)

    def values(self, name: str) -> list[str]:
        return [value for item in self if item.name == name for value in item.values]

    def switch(self, name: str) -> bool | None:
        """None if it is not given."""
        given = [item.values != ["false"] for item in self if item.name == name]
        return given[-1] if given else None

    def without(self, names: Collection[str]) -> list[str]:
        """The other options."""
        return [word for item in self if item.name not in ("", *names) for word in item.spelt()]


class Syntax(NamedTuple):
    aliases: Mapping[str, str]
    with_value: Collection[str]
    with_list: Collection[str]

    def parse(self, words: Sequence[str]) -> Arguments:
        items, is_open = Arguments(), False
        for at, word in enumerate(words):
            if word == "--":
                return Arguments([*items, Item("", list(words[at + 1 :]))])
            if option := _OPTION.fullmatch(word):
                items += self._options(option[1], option[2])
                is_open = not items[-1].values
            elif is_open and self._takes(items[-1].name, word):
                items[-1].values.append(word)
                is_open = items[-1].name in self.with_list
            else:
                items.append(Item("", [word]))
                is_open = False
        return items

    def _options(self, flag: str, value: str | None) -> Iterable[Item]:
        if flag.startswith("--no-"):
            flag, value = f"--{flag.removeprefix('--no-')}", "false"
        long_name = re.sub("[A-Z]", lambda capital: f"-{capital[0].lower()}", flag[2:])
        *cluster, last = [long_name] if flag.startswith("--") else list(flag[1:])
        yield from (Item(self.aliases.get(name, name), []) for name in cluster)
        yield Item(self.aliases.get(last, last), [] if value is None else [value])

    def _takes(self, name: str, word: str) -> bool:
        return name in self.with_value or name in self.with_list or word in ("true", "false")
