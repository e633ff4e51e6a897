"""Finding out which format a state directory is in, and converting an earlier one.

`state.json` names the format, so that an older release refuses a newer folder. A conversion only
reads. The old files go once the new database is on the disk, so a kill at any point loses nothing.
"""

from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.json import decode, encode

from hydrad.errors import HydradError
from hydrad.store import connecting
from hydrad.store.table import Table
from hydrad.system import jsonl
from hydrad.system.files import write_atomically
from hydrad.system.health import Health

MARKER = "state.json"


class _Marker(Struct):
    version: int


class Converted(NamedTuple):
    rows: list[tuple[Table[Any], Any]]
    lost: list[tuple[str, str]]  # the kind and the name of each entry that could not be read


class Found(NamedTuple):
    is_marked: bool  # as being in the current format
    converted: Converted | None  # None unless it is in an earlier one


def read_folder(folder: Path, health: Health) -> Found:
    """Return what a state directory holds. Raises OSError, or HydradError if it is too new."""
    marker, database = folder / MARKER, folder / connecting.FILE_NAME
    version = None
    try:
        version = decode(content := marker.read_bytes(), type=_Marker).version
        if version == 1:  # that format's state is in this file; a database is a cut-short try
            return Found(False, _from_format_1(folder, content))
    except FileNotFoundError:
        pass
    except (OSError, *jsonl.UNREADABLE) as error:
        _report_damaged_marker(marker, database.exists(), error, health)
    if version is not None and version > connecting.VERSION:
        raise HydradError(
            f"{marker} is from a newer hydrad (format {version}; this one reads "
            f"{connecting.VERSION}). Upgrade hydrad, or move its folder away to start afresh"
        )
    is_marked = version == connecting.VERSION
    if not database.exists():  # format 1 may have had only journals so far
        return Found(is_marked, _from_format_1(folder, b"{}"))
    return Found(is_marked, None if is_marked else _from_format_2(database, health))


def _from_format_1(folder: Path, checkpoint: bytes) -> Converted:
    from hydrad.store.migrations import version1, version2  # slow to import, and needed once

    return version2.convert(version1.convert(folder, checkpoint))


def _from_format_2(database: Path, health: Health) -> Converted | None:
    from hydrad.store.migrations import version2

    entries = version2.read(database, health)
    return None if entries is None else version2.convert(entries)


def finish(folder: Path) -> None:
    """Mark a folder as being in the current format, once its database is. Raises OSError."""
    write_atomically(folder / MARKER, encode(_Marker(connecting.VERSION)))
    for journal in journals(folder):
        journal.unlink()


def journals(folder: Path) -> list[Path]:
    """Return format 1's journals, oldest first."""
    numbered = (path for path in folder.glob("journal.*") if path.suffix[1:].isdecimal())
    return sorted(numbered, key=lambda path: int(path.suffix[1:]))


def _report_damaged_marker(
    marker: Path, has_database: bool, why: Exception, health: Health
) -> None:
    if has_database:  # then it held nothing but the version
        health.report_repair("store_lost", f"{marker} is written again")
        return
    with suppress(OSError):
        marker.replace(kept := marker.with_suffix(".json.damaged"))
        message = f"{marker} was damaged ({why}); kept as {kept.name}, and rebuilt from the log"
        health.report_loss("store_lost", message)
