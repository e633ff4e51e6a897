"""The setting `timezone`, which decides where a day starts and what a clock shows."""

import re
from datetime import tzinfo
from functools import cache

from hydrad.config import paths
from hydrad.errors import ConfigError


def zone_named(name: str | None) -> tzinfo | None:
    """Return a zone by its name in `Settings`. None stands for the machine's zone."""
    if name is None:
        return None
    from zoneinfo import ZoneInfo  # slow to import, and few set a zone

    return ZoneInfo(name)


def zone_name(typed: object, where: str) -> str:
    """Return the proper name of a zone that a person typed. Raises ConfigError."""
    name = typed.strip().replace(" ", "_") if isinstance(typed, str) else ""
    try:
        zone_named(name)
        return name
    except (KeyError, ValueError, OSError):
        import difflib
        from zoneinfo import available_timezones

    names = {known.lower(): known for known in available_timezones()}
    if name.lower() in names:
        return names[name.lower()]
    if not names:
        raise ConfigError(f"{where}: this machine has no list of time zones; install tzdata")
    fix = "use a name such as Europe/Berlin, America/New_York or UTC"
    # No hint for an offset: the nearest name to UTC+2 is Etc/GMT+2, which is two hours behind.
    if not re.search(r"\d", name):
        names |= {known.rpartition("/")[2]: proper for known, proper in sorted(names.items())}
        for close in difflib.get_close_matches(name[:80].lower(), names, 1, cutoff=0.8):
            fix = f"did you mean `{names[close]}`? Or {fix}"
    raise ConfigError(f"{where}: unknown time zone {str(typed)[:80]!r}; {fix}")


def configured_zone() -> str | None:
    """Return the setting alone, for a command that needs no other. Raises ConfigError."""
    path = paths.settings_file()
    try:
        text = path.read_bytes() if path.is_file() else b""
    except OSError:
        return None
    if b"timezone" not in text.lower().replace(b"\0", b""):  # UTF-16 has NULs
        return None
    from hydrad.config import yamlfile  # takes longer to import than most commands take to run

    for key, value in (yamlfile.load(path) or {}).items():
        if yamlfile.field_name(key) == "timezone" and value is not None:
            return zone_name(value, f"{path}: `timezone`")
    return None


@cache
def display_zone() -> tzinfo | None:
    """Return the zone in which to show times. A refused file is for the daemon to report."""
    try:
        return zone_named(configured_zone())
    except ConfigError:
        return None
