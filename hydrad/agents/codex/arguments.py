"""Codex's command line, as far as it decides how the client is launched."""

from collections.abc import Sequence
from itertools import takewhile

from hydrad.agents.shared.command_line import Argument, Syntax

WITH_A_TASK = "exec", "e", "review"  # the subcommands that are headless

_SUBCOMMANDS = frozenset(
    "agents app-server archive completion debug delete doctor e exec exec-server execpolicy "
    "features fork git-credential help login logout mcp migrate-nfs-db migrate-rollouts plugin "
    "queue remote-control responses-api-proxy resume review sandbox tcp-tunnel unarchive "
    "update".split()
)
_SHORT = {
    "-a": "--ask-for-approval",
    "-c": "--config",
    "-C": "--cd",
    "-i": "--image",
    "-m": "--model",
    "-o": "--output-last-message",
    "-p": "--profile",
    "-s": "--sandbox",
}
_WITH_VALUE = {*_SHORT.values(), "--add-dir", "--disable", "--enable", "--env", "--local-provider"}
_WITH_VALUE |= {"--remote", "--remote-auth-token-env", "--output-schema", "--color"}
_WITH_VALUE |= {"--thread-source", "--cyber-access-program"}


class _CodexSyntax(Syntax):
    def options_in(self, word: str) -> list[Argument]:
        """Read `-m=x` as `-mx`, and `--model=` as `--model`."""
        [option] = super().options_in(word)
        value = "".join(option.values)
        if not word.startswith("--"):
            value = value.removeprefix("=")
        return [option._replace(values=[value] if value else [])]

    def normalize(self, option: Argument) -> Argument:
        """Drop empty values, and join the others to the long name with `=`."""
        name, values, _ = option
        words = [f"{name}={value}" if value else name for value in values or [""]]
        return Argument(name, [value for value in values if value], words)


SYNTAX = _CodexSyntax(aliases=_SHORT, with_value=_WITH_VALUE, with_list=("--image",))


def subcommand_in(words: Sequence[str]) -> str | None:
    """Return the subcommand, if any. A value spelt like one, as in `--profile review`, is not."""
    operands = SYNTAX.parse(list(takewhile("--".__ne__, words))).operands
    return next((word for word in operands if word in _SUBCOMMANDS), None)
