"""Sending one message: to the desktop over D-Bus, or to any other service through Apprise.

Nothing that a library says is passed on, since that can quote the URL.
"""

import html
import logging
import os
import re
from collections.abc import Callable
from functools import partial

from hydrad.config.notify import DESKTOP, Entry
from hydrad.errors import ConfigError, HydradError, MissingExtra
from hydrad.ops.notify.words import Message

TIMEOUT = 30.0  # a slow service may well deliver, and would then get the message twice

# These show the text as it is. Many chats would read `@everyone` or `[a](b)` in a folder's name,
# and Apprise does not escape them all, so every other service gets the full-width forms of markup.
_SHOW_PLAIN_TEXT = "JSON", "XML", "Form", "ntfy", "Gotify", "Pushover", "E-Mail"
_MARKUP = re.compile(r"[@\[\]<>*~`|\\#]|(?<![^\W_])_|_(?![^\W_])")  # but not the _ in my_shop
_TO_FULL_WIDTH = 0xFEE0  # from a character of ASCII

Send = Callable[[Message], None]  # raises NotSent


class NotSent(HydradError):
    """A service has not taken a message."""


def sender_for(entry: Entry) -> Send:
    """Return the function that sends a message to an entry's destination.

    Raises ConfigError for a URL that cannot be used, or MissingExtra.
    """
    logging.basicConfig(handlers=[logging.NullHandler()])
    logging.captureWarnings(True)
    try:
        send = _desktop() if entry.to == DESKTOP else _apprise(entry)
    except ModuleNotFoundError:
        raise MissingExtra("notify") from None
    return partial(_without_quoting, send)


def _without_quoting(send: Send, message: Message) -> None:
    """Send a message, and replace a library's error by its type: its text may hold the URL."""
    try:
        send(message)
    except NotSent:
        raise
    except Exception as error:
        raise NotSent(f"sending failed with {type(error).__name__}") from None


def _desktop() -> Send:
    """Return a sender over D-Bus. Apprise's needs compiled bindings, which pipx cannot install."""
    from jeepney import DBusAddress, DBusErrorResponse, new_method_call
    from jeepney.io.blocking import open_dbus_connection
    from jeepney.wrappers import unwrap_msg

    name = "org.freedesktop.Notifications"
    address = DBusAddress("/org/freedesktop/Notifications", name, name)

    def send(message: Message) -> None:
        try:
            with open_dbus_connection(_session_bus()) as bus:
                call = new_method_call(address, "GetCapabilities")
                [capabilities] = unwrap_msg(bus.send_and_get_reply(call, timeout=TIMEOUT))
                body = message.body
                if "body-markup" in capabilities:
                    body = html.escape(body, quote=False)
                fields: tuple[object, ...] = "hydrad", 0, "", message.title, body, [], {}, -1
                call = new_method_call(address, "Notify", "susssasa{sv}i", fields)
                unwrap_msg(bus.send_and_get_reply(call, timeout=TIMEOUT))
        except DBusErrorResponse:
            raise NotSent("no notification daemon runs on the desktop's D-Bus") from None
        except OSError:
            raise NotSent("the desktop's D-Bus does not answer") from None

    return send


def _session_bus() -> str:
    if address := os.environ.get("DBUS_SESSION_BUS_ADDRESS"):
        return address
    if runtime := os.environ.get("XDG_RUNTIME_DIR"):
        return f"unix:path={runtime}/bus"
    raise NotSent("there is no desktop here: DBUS_SESSION_BUS_ADDRESS is not set")


def _apprise(entry: Entry) -> Send:
    import apprise

    try:
        service = apprise.Apprise.instantiate(entry.to, apprise.AppriseAsset(app_id="hydrad"))
    except Exception:  # each service parses its own URLs, and some raise
        service = None
    if service is None or not 0 <= (service.port or 0) <= 65_535:
        fix = "Apprise's list of services gives its form, and any package that it needs"
        raise ConfigError(f"{entry.place}: `to`: Apprise cannot use this URL; {fix}")
    if not re.search("[?&]rto=", entry.to):
        service.socket_read_timeout = TIMEOUT
    sender = apprise.Apprise(service)

    def send(message: Message) -> None:
        if str(service.service_name) not in _SHOW_PLAIN_TEXT:
            message = Message(*map(_without_markup, message))
        text = apprise.NotifyFormat.TEXT
        with sender.notify(message.body, message.title, body_format=text) as result:
            if not result:
                status = re.search(r"\berror=([1-5]\d\d)\b", " ".join(map(str, result.logs())))
                why = f"answered with status {status[1]}" if status else "cannot be reached"
                raise NotSent(f"the service {why}")

    return send


def _without_markup(text: str) -> str:
    return _MARKUP.sub(lambda found: chr(ord(found[0]) + _TO_FULL_WIDTH), text)
