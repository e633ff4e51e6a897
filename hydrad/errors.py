"""Errors whose message is meant for the user."""

import reprlib


def quoted(value: object) -> str:
    """Return a short form of a value for a message, but no part of a URL, which may be secret."""
    return "a URL" if isinstance(value, str) and "://" in value else reprlib.repr(value)


class HydradError(Exception):
    """The message names the cause and, where there is one, the fix."""


class ConfigError(HydradError):
    """A settings or registry file cannot be used."""


class BadQuery(HydradError):
    """A report was asked for with a key, a time or a filter that cannot be used."""


class FleetUnavailable(HydradError, ConnectionError):
    """The fleet's NATS server cannot be reached, or does not answer."""


class CannotGovern(HydradError):
    """A limit could not be enforced on this command."""


class MissingExtra(HydradError):
    def __init__(self, extra: str) -> None:
        super().__init__(
            f"this needs the extra `{extra}`. Reinstall from your clone of hydrad: "
            "pipx install --force '.[metrics,fleet,notify]'"  # all, or it would remove the others
        )
