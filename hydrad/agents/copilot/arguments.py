"""Copilot CLI's command line."""

from hydrad.agents.shared.command_line import Argument, Syntax

SERVERS = "--acp", "--headless", "--server"  # with these it works for another program


class _CopilotSyntax(Syntax):
    """The client has no operands, so every plain word is a value of the option before it."""

    end_of_options = None

    def is_option(self, word: str) -> bool:
        return True

    def options_in(self, word: str) -> list[Argument]:
        """Leave a value after `=` to `normalize`, as more values may follow it."""
        return [Argument(self.long_name(word.partition("=")[0]), [], [word])]

    def takes(self, option: Argument, word: str) -> bool:
        """Let a prompt start with a dash."""
        return option.words in (["-p"], ["--prompt"]) or not word.startswith("-")

    def normalize(self, option: Argument) -> Argument:
        """Keep one value: the word after the option, or else what follows its `=`."""
        return option._replace(values=option.values[:1] or [option.words[0].partition("=")[2]])


SYNTAX = _CopilotSyntax(
    aliases={
        "-i": "--interactive",
        "-n": "--name",
        "-p": "--prompt",
        "-r": "--resume",
        "-s": "--silent",
    }
)
