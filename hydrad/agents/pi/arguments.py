"""pi's command line."""

from hydrad.agents.shared.command_line import Argument, Arguments, Syntax

# Any other long option takes a value: those of extensions too, if the next word can be one.
_SWITCHES = frozenset(
    "--approve --continue --help --no-approve --no-builtin-tools --no-context-files "
    "--no-extensions --no-mcp --no-prompt-templates --no-session --no-skills --no-themes "
    "--no-tools --offline --print --resume --verbose --version".split()
)
_WITH_TEXT = "--append-system-prompt", "--name", "--system-prompt"  # which may start like an option
_SHORT = {
    "-c": "--continue",
    "-e": "--extension",
    "-n": "--name",
    "-p": "--print",
    "-r": "--resume",
    "-t": "--tools",
    "-xt": "--exclude-tools",
}


class _PiSyntax(Syntax):
    """Operands are prompts, and files as `@path`."""

    def is_option(self, word: str) -> bool:
        return word.startswith("-") and not word.startswith("---")

    def options_in(self, word: str) -> list[Argument]:
        """Take the whole word as the name: pi splits neither clusters nor its options at `=`."""
        name = self.long_name(word)
        return [Argument(name, [], [name])]

    def takes(self, option: Argument, word: str) -> bool:
        name = option.name
        if option.values or not name.startswith("--") or name in _SWITCHES or "=" in name:
            return False
        return name in _WITH_TEXT or not word.startswith(("-", "@"))


SYNTAX = _PiSyntax(aliases=_SHORT)


def prints_events(given: Arguments) -> bool:
    return "json" in given.values("--mode")


def is_headless(given: Arguments) -> bool:
    return (given.has("--print") or prints_events(given)) and "rpc" not in given.values("--mode")
