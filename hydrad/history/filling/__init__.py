"""Getting every transcript on the disk into the history, whatever its age.

`survey` finds the files that have changed, and `reading` turns each into charges. A command records
those with `alone`, and a daemon with its `Filler`.
"""

from collections.abc import Callable
from typing import NamedTuple

Progress = Callable[[int, int], None]  # is given the bytes that are read, and the bytes to read


class Uncounted(NamedTuple):
    """A file or folder whose spend is missing from the history, wholly or in part."""

    path: str
    reason: str
