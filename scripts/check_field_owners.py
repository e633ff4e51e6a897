#!/usr/bin/env python3
"""Fails if a module assigns a field that a class of another module declares.

A field then has one owner, and all that can change it is in one file. Fields of a library's
objects are left alone. It goes by names, so it passes a name that both modules declare.
"""

import ast
import sys
from collections.abc import Iterator
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "hydrad"


def declared_in(tree: ast.AST) -> set[str]:
    """Return the fields of a module's classes: those annotated, and those assigned on `self`."""
    classes = (node for node in ast.walk(tree) if isinstance(node, ast.ClassDef))
    annotated = (x.target for cls in classes for x in cls.body if isinstance(x, ast.AnnAssign))
    fields = {target.id for target in annotated if isinstance(target, ast.Name)}
    return fields | {field.attr for field in assigned_in(tree) if is_on_self(field)}


def assigned_in(tree: ast.AST) -> Iterator[ast.Attribute]:
    """Yield each field that is assigned or deleted, or that has an item assigned or deleted."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
            while isinstance(node, ast.Subscript):
                node = node.value
            if isinstance(node, ast.Attribute):
                yield node


def is_on_self(field: ast.Attribute) -> bool:
    return isinstance(field.value, ast.Name) and field.value.id == "self"


def main() -> None:
    trees = {path: ast.parse(path.read_text()) for path in sorted(PACKAGE.rglob("*.py"))}
    declared = {path: declared_in(tree) for path, tree in trees.items()}
    ours = set().union(*declared.values())
    found = [
        f"{path.relative_to(PACKAGE.parent)}:{field.lineno}: {ast.unparse(field)}"
        for path, tree in trees.items()
        for field in assigned_in(tree)
        if field.attr in ours - declared[path] and not ast.unparse(field).startswith("os.")
    ]
    if found:
        sys.exit("\n".join([*found, "Give the class a method for each of these changes."]))


if __name__ == "__main__":
    main()
