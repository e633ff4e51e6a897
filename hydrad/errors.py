"""Errors whose message is meant for the user."""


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
            f"pipx install --force '.[{','.join(dict.fromkeys(('metrics', 'fleet', extra)))}]'"
        )
