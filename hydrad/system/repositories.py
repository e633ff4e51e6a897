"""Finding the project that a folder belongs to, from git's own files. git need not be installed."""

import os
import re
from contextlib import suppress

from hydrad.system.files import as_text, read_document

_LARGEST_FILE = 1 << 20


def project_of(folder: str) -> str:
    """Return the main work tree of the repository that holds a folder, or else that folder.

    A folder that has been deleted counts as part of the repository above it, if there is one.
    """
    if not os.path.isabs(folder) or "\0" in folder:
        return folder
    folder = os.path.realpath(folder)
    tree = _work_tree_around(folder)
    return as_text(_main_work_tree(tree) if tree else folder)


def _work_tree_around(folder: str) -> str | None:
    """Return the nearest folder, at or above this one, that has a `.git` of git's."""
    while not (os.path.isfile(f"{folder}/.git/HEAD") or _linked_git_dir(folder)):
        if folder == (folder := os.path.dirname(folder)):
            return None
    return folder


def _main_work_tree(tree: str) -> str:
    git_dir = _linked_git_dir(tree)
    if git_dir is None:
        return tree
    if common := _common_dir(git_dir):
        return _work_tree_of(common)
    # A submodule is a project of its own. Each linked worktree has a copy of it, at the same place.
    outer = _work_tree_around(os.path.dirname(tree))
    if outer and outer != tree and "/modules/" in git_dir:
        return os.path.join(_main_work_tree(outer), os.path.relpath(tree, outer))
    return tree


def _linked_git_dir(tree: str) -> str | None:
    """Return the folder that a `.git` file names, as in a linked worktree or a submodule."""
    label, _, path = _text_of(f"{tree}/.git").partition(": ")
    return os.path.realpath(os.path.join(tree, path)) if label == "gitdir" else None


def _common_dir(git_dir: str) -> str | None:
    """Return the repository that a linked worktree shares. None for any other work tree."""
    if common := _text_of(f"{git_dir}/commondir"):
        return os.path.realpath(os.path.join(git_dir, common))
    repository, kind = os.path.split(os.path.dirname(git_dir))
    was_pruned = kind == "worktrees" and not os.path.exists(git_dir)
    return repository if was_pruned else None


def _work_tree_of(repository: str) -> str:
    """Return a repository's main work tree. A bare one has none, and stands for itself."""
    parent, name = os.path.split(repository)
    if name == ".git" or _linked_git_dir(parent) == repository:
        return parent
    if stated := re.search(r'^\s*worktree = "?(.*?)"?$', _text_of(f"{repository}/config"), re.M):
        return os.path.realpath(os.path.join(repository, stated[1]))  # as a submodule's does
    return repository


def _text_of(path: str) -> str:
    """Return the text of a small file, or nothing if it cannot be read."""
    with suppress(OSError):
        return os.fsdecode(read_document(path, _LARGEST_FILE)).partition("\0")[0].strip()
    return ""
