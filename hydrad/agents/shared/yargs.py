"""The syntax of the yargs library, which Gemini CLI, Qwen Code and OpenCode use."""

import re

from hydrad.agents.shared.command_line import OPERAND, Argument, Syntax

_OPTION = re.compile(r"(--[A-Za-z][\w-]*|-[A-Za-z]+)(=.*)?", re.DOTALL)


class YargsSyntax(Syntax):
    """Options are named without their dashes."""

    def is_option(self, word: str) -> bool:
        return bool(_OPTION.fullmatch(word))

    def options_in(self, word: str) -> list[Argument]:
        """Read `-ab` as `-a -b`, `--no-x` as `--x=false`, and `--fooBar` as `--foo-bar`."""
        flag, equals, value = word.partition("=")
        values = [value] if equals else []
        if flag.startswith("--no-"):
            flag, values = f"--{flag.removeprefix('--no-')}", ["false"]
        if flag.startswith("--"):
            names = [re.sub("[A-Z]", lambda capital: f"-{capital[0].lower()}", flag[2:])]
        else:
            names = list(flag[1:])
        *switches, last = map(self.long_name, names)
        return [*(Argument(name, [], []) for name in switches), Argument(last, values, [])]

    def takes(self, option: Argument, word: str) -> bool:
        """Let any switch take `true` or `false`, too."""
        return super().takes(option, word) or (not option.values and word in ("true", "false"))

    def normalize(self, option: Argument) -> Argument:
        """Join each value on with `=`, so that no word beside the option can be taken for one."""
        if option.name == OPERAND:  # a bare `--no-`
            return option._replace(words=[])
        flag = f"-{option.name}" if len(option.name) == 1 else f"--{option.name}"
        return option._replace(words=[f"{flag}={value}" for value in option.values] or [flag])
