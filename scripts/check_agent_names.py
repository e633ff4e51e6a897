#!/usr/bin/env python3
"""Fails if source outside hydrad/agents knows an agent's name, files or hook events."""

import ast
import re
import sys
from pathlib import Path

from hydrad.agents import AGENTS

PACKAGE = Path(__file__).parents[1] / "hydrad"


def private_words() -> re.Pattern[str]:
    words = set()
    for agent in AGENTS.values():
        words |= {agent.name, agent.name.replace("-", "_"), agent.title, agent.home_variable}
        if dialect := agent.dialect:
            events = getattr(dialect, "hook_kinds", ())
            words |= {*dialect.variables, *(e for e in events if re.search("[a-z][A-Z]", e))}
    words |= {"hook_event_name", "hookSpecificOutput", "claude_pct"}
    words -= {"XDG_CONFIG_HOME"}  # everyone's
    return re.compile(
        rf"(?<![A-Za-z])(?<!math\.)(?:{'|'.join(map(re.escape, sorted(words)))})(?![a-z])"
    )


def code_of(path: Path) -> str:
    """Without comments and docstrings: prose may name an agent, as help texts do."""
    tree = ast.parse(path.read_text())
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            node.value.value = ""
    return ast.unparse(tree)


def main() -> None:
    pattern = private_words()
    found = [
        f"{path.relative_to(PACKAGE.parent)} knows `{word}`; move that into hydrad/agents"
        for path in sorted(PACKAGE.rglob("*.py"))
        if path.relative_to(PACKAGE).parts[0] not in ("agents", "prices")  # models share names
        for word in sorted(set(pattern.findall(code_of(path))))
    ]
    sys.exit("\n".join(found) or 0)


if __name__ == "__main__":
    main()
