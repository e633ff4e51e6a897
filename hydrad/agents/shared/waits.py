"""Recognising tool calls that wait for other work, such as `sleep 30; gh run view`.

An agent that polls a slow job makes the same call and gets the same result many times. That is
not a loop, so the loop detector has to be told which calls these are.
"""

import re
import shlex
from functools import lru_cache

from msgspec import Raw, Struct
from msgspec.json import Decoder

from hydrad.system import jsonl

SHORTEST_PAUSE = 1.0  # seconds; a shorter sleep only lets something settle

_WAITING_TOOLS = frozenset(
    {"TaskOutput", "BashOutput", "Sleep"}  # Claude Code
    | {"wait", "wait_agent", "wait_threads", "sleep"}  # Codex
    | {"read_bash", "read_powershell", "read_agent"}  # Copilot CLI
    | {"read_background_output"}  # Gemini CLI
)
_SHELL_TOOL = re.compile(r"bash|shell|exec|command|terminal|process", re.IGNORECASE)
_LONGEST_SCRIPT = 4096  # bytes; splitting is slow, and a poll is short
_WAITING_PROGRAM = re.compile(r"gh run watch|gh pr checks .*--watch|(?:kubectl|docker) wait")
_SLEEP = re.compile(r"(?:\S*/)?(?:sleep|start-sleep(?: -s\w*)?) (\S+)", re.IGNORECASE)
_DURATION = re.compile(r"(\d+\.?\d*|\.\d+)([smhd]?)")
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400}
_SHELL = re.compile(r"(?:\S*/)?(?:(?:ba|z|da)?sh|pwsh|powershell|ssh)")
_KEYWORDS = frozenset({"do", "then", "else", "{", "!", "time", "command"})
_SEPARATORS = ";&|()\n"
_REDIRECTION = re.compile(r"[<>]&|&>")  # their ampersand starts no background job
_HERE_DOCUMENT = re.compile(r"<<-?\s*(['\"]?)(\w+)\1.*?(?:\n\s*\2(?=\n|\Z)|\Z)", re.DOTALL)


class _ShellArguments(Struct, gc=False):
    command: str | list[str] = ""
    cmd: str | list[str] = ""


_SHELL_ARGUMENTS = Decoder(_ShellArguments)


@lru_cache(maxsize=256)
def can_wait(name: str) -> bool:
    """Return whether the tool `name` waits, or runs commands that might."""
    return name in _WAITING_TOOLS or _SHELL_TOOL.search(name) is not None


def may_wait(arguments: Raw | bytes) -> bool:
    """Return False if a quick look shows that `arguments` hold no command that waits.

    This spares nearly every call from being parsed.
    """
    if len(arguments) > _LONGEST_SCRIPT:
        return False
    text = str(arguments, "latin-1")  # `in` is several times as fast on text as on bytes
    return "leep " in text or " wait" in text or "watch" in text


def call_waits(name: str, arguments: Raw | bytes) -> bool:
    """Return whether a call of tool `name`, with these JSON `arguments`, waits for other work."""
    if name in _WAITING_TOOLS:
        return True
    if not may_wait(arguments):
        return False
    try:
        shell = _SHELL_ARGUMENTS.decode(arguments)
    except jsonl.UNREADABLE:
        return False
    command = shell.command or shell.cmd
    return command_waits(command if isinstance(command, str) else shlex.join(command))


def command_waits(script: str) -> bool:
    """Return whether a shell script pauses for work that it did not start itself.

    `npm start & sleep 5; curl localhost` does not count: each repeat is the same attempt again.
    """
    words: list[str] = []
    repeats = False
    for token in _tokens(script):
        if token.strip(_SEPARATORS):
            if words or token not in _KEYWORDS:
                words.append(token)
        elif token.strip("();\n") == "&":
            return False
        elif words:
            repeats = repeats or words[0] in ("while", "until", "for")
            if _is_pause(words, repeats):
                return True
            words = []
    return False


def _tokens(script: str) -> list[str]:
    """Split a script into words and separators, and end it with a separator."""
    text = _REDIRECTION.sub(">", _HERE_DOCUMENT.sub("", script))
    lexer = shlex.shlex(text, posix=True, punctuation_chars=_SEPARATORS)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    try:
        return [*filter(None, lexer), ";"]
    except ValueError:  # a quote is left open
        return []


def _is_pause(words: list[str], repeats: bool) -> bool:
    """Return whether one simple command waits. In a loop (`repeats`), any sleep adds up."""
    if words[0] == "timeout":
        words = words[2:] or words
    if _SHELL.fullmatch(words[0]):  # such as `bash -c SCRIPT`
        return len(words) > 2 and command_waits(words[-1])
    line = " ".join(words)
    if sleep := _SLEEP.match(line):
        duration = _DURATION.fullmatch(sleep[1])
        if repeats or duration is None:  # such as `sleep $DELAY`
            return True
        return float(duration[1]) * _SECONDS[duration[2]] >= SHORTEST_PAUSE
    return _WAITING_PROGRAM.match(line) is not None
