"""Claude Code's command line, as far as it decides how the client is launched."""

from collections.abc import Sequence

from hydrad.agents.shared.command_line import Argument, Syntax

# These take the next word, whatever it is.
_WITH_VALUE = frozenset(
    "--advisor --agent --agents --append-subagent-system-prompt --append-system-prompt "
    "--append-system-prompt-file --autocompact --debug-file --effort --environment "
    "--fallback-model --input-format --json-schema --managed-settings --max-budget-usd "
    "--max-thinking-tokens --max-turns --model -n --name --output-format --permission-mode "
    "--permission-prompt-tool --permission-prompts --plan-mode-instructions --plugin-dir "
    "--plugin-url --prefill --remote-control-session-name-prefix --resume-session-at --session-id "
    "--setting-sources --settings --system-prompt --system-prompt-file --system-prompt-snapshot "
    "--task-budget --thinking --thinking-display".split()
)
# These do too, and then each word up to the next option.
_WITH_VALUES = frozenset(
    "--add-dir --allowedTools --allowed-tools --betas --disallowedTools --disallowed-tools --file "
    "--mcp-config --tools".split()
)
# These take the next word unless it is an option.
_MAY_HAVE_VALUE = frozenset(
    "--cloud -d --debug --from-pr --prompt-suggestions --remote-control -r --resume --teleport "
    "-w --worktree".split()
)
_SHORT_SWITCHES = "-p", "-c"
# The client looks for these before it parses anything, so they count even as a value.
HOOKS_OFF_FLAGS = "--bare", "--safe-mode"


class _ClaudeSyntax(Syntax):
    def options_in(self, word: str) -> list[Argument]:
        """Split the switches off the front of a cluster, as in `-pc`."""
        switches = []
        while word[:2] in _SHORT_SWITCHES and word[2:3].isalpha():
            switches += super().options_in(word[:2])
            word = f"-{word[2:]}"
        return [*switches, *super().options_in(word)]

    def takes(self, option: Argument, word: str) -> bool:
        """Take any word as a value that is required, but only a plain word as an optional one."""
        if option.values:
            return option.name in self.with_list and not word.startswith("-")
        if option.name in _MAY_HAVE_VALUE:
            return not word.startswith("-")
        return option.name in self.with_value or option.name in self.with_list


SYNTAX = _ClaudeSyntax(with_value=_WITH_VALUE, with_list=_WITH_VALUES)


def options_in(words: Sequence[str]) -> dict[str, str]:
    """Return each option with its last value, which is empty if it takes none."""
    given = SYNTAX.parse(words)
    typed = (word for option in given for word in option.words)
    return dict(given.pairs()) | {word: "" for word in typed if word in HOOKS_OFF_FLAGS}
