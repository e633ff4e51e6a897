"""Splitting an agent's command line into options and operands, as its client does.

Each agent declares its options in a `Syntax`, and overrides the steps in which its client's
parser differs from the usual one.
"""

from collections import deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

OPERAND = ""  # the name of an argument that belongs to no option, such as a subcommand or a task


class Argument(NamedTuple):
    """An option with its values, or operands."""

    name: str  # after `Syntax.aliases`
    values: list[str]
    words: list[str]  # which give this option to the client again; an operand has none


class Arguments(list[Argument]):
    """A parsed command line, in the order in which it was typed."""

    @property
    def operands(self) -> list[str]:
        return self.values(OPERAND)

    def has(self, *names: str) -> bool:
        """Return whether any of these options is given."""
        return any(argument.name in names for argument in self)

    def values(self, name: str) -> list[str]:
        """Return the values of every use of an option."""
        return [value for argument in self if argument.name == name for value in argument.values]

    def switch(self, name: str) -> bool | None:
        """Return whether the last use of a switch turns it on. None if it is not given."""
        uses = [argument.values != ["false"] for argument in self if argument.name == name]
        return uses[-1] if uses else None

    def pairs(self) -> Iterator[tuple[str, str]]:
        """Yield each option with each of its values, or with an empty one if it has none."""
        for name, values, _ in self:
            if name != OPERAND:
                yield from ((name, value) for value in values or [""])

    def without(self, names: Collection[str]) -> list[str]:
        """Return the words of all the other options. Operands are left out."""
        return [word for argument in self if argument.name not in names for word in argument.words]


@dataclass(frozen=True)
class Syntax:
    """A client's options. Any that is not listed is a switch."""

    aliases: Mapping[str, str] = field(default_factory=dict)  # from a short name to the long one
    with_value: Collection[str] = ()  # these take one value
    with_list: Collection[str] = ()  # these take each word up to the next option

    end_of_options: ClassVar[str | None] = "--"

    def parse(self, words: Sequence[str]) -> Arguments:
        """Parse the words that follow the program's name."""
        arguments, rest = Arguments(), deque(words)
        while rest:
            word = rest.popleft()
            if word == self.end_of_options:
                arguments.append(Argument(OPERAND, list(rest), []))
                break
            if not self.is_option(word):
                arguments.append(Argument(OPERAND, [word], []))
                continue
            *switches, last = self.options_in(word)
            if not last.values:  # a value within the word, as in `--x=y`, is the only one
                while rest and self.takes(last, rest[0]):
                    last.values.append(rest[0])
                    last.words.append(rest.popleft())
            arguments += map(self.normalize, [*switches, last])
        return arguments

    def is_option(self, word: str) -> bool:
        return word.startswith("-") and word != "-"

    def options_in(self, word: str) -> list[Argument]:
        """Return the options that one word holds. By default that is one: `--x=y` or `-xy`."""
        if word.startswith("--"):
            name, equals, value = word.partition("=")
            values = [value] if equals else []
        else:
            name, values = word[:2], [word[2:]] if word[2:] else []
        return [Argument(self.long_name(name), values, [word])]

    def takes(self, option: Argument, word: str) -> bool:
        """Return whether the next word is a value of `option`, given those that it already has."""
        if word == self.end_of_options or self.is_option(word):
            return False
        return option.name in self.with_list or (
            option.name in self.with_value and not option.values
        )

    def normalize(self, option: Argument) -> Argument:
        """Return a whole option as hydrad passes it on. By default, that is as it was typed."""
        return option

    def long_name(self, name: str) -> str:
        return self.aliases.get(name, name)
