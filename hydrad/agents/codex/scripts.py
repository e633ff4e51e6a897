"""Recognising the scripts of Codex's code mode that wait for other work.

In code mode the model has one tool, which runs JavaScript such as
`text(await tools.exec_command({cmd: "ls"}))`.
"""

import re

from hydrad.agents.shared.waits import SHORTEST_PAUSE, call_waits, command_waits, may_wait

_TOOL_CALL = re.compile(r"\btools\.(\w+)\s*\(")
_STRING = r"""(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|`((?:[^`\\]|\\.)*)`)"""
_COMMAND = re.compile(rf"""\b(?:cmd|command)["']?\s*:\s*{_STRING}""")
_TYPES_SOMETHING = re.compile(r"""\bchars\b["']?+\s*+(?!:\s*(?:""|''|``))""")
_TIMER = re.compile(r"\bsetTimeout\(\s*\w+\s*,\s*(\d[\d_]{0,15})")
_ESCAPE = re.compile(r"\\(.)")


def script_waits(script: str) -> bool:
    """Return whether a script pauses, or does nothing but poll commands and agents."""
    tools = _TOOL_CALL.findall(script)
    if "apply_patch" in tools:  # the text of a patch may hold any code
        return False
    if tools and all(_polls(tool, script) for tool in tools):
        return True
    if "setTimeout" in script:
        delays = (int(delay.replace("_", "")) for delay in _TIMER.findall(script))
        if any(milliseconds >= SHORTEST_PAUSE * 1000 for milliseconds in delays):
            return True
    commands = ("".join(quoted) for quoted in _COMMAND.findall(script))
    return any(command_waits(_unescape(text)) for text in commands if may_wait(text.encode()))


def _polls(tool: str, script: str) -> bool:
    if tool == "write_stdin":
        return not _TYPES_SOMETHING.search(script)
    return call_waits(tool.rpartition("__")[2], b"")  # without its namespace


def _unescape(text: str) -> str:
    return _ESCAPE.sub(lambda escape: "\n" if escape[1] == "n" else escape[1], text)
