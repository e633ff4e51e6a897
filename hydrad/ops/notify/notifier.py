"""The loop of `hydrad notify`. Threads listen and send; all state changes in the loop alone."""

import math
import queue
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from typing import NoReturn

import msgspec

from hydrad.client import Client
from hydrad.config import paths
from hydrad.config.notify import read_notify
from hydrad.errors import HydradError
from hydrad.ops.notify import events, timing, words
from hydrad.ops.notify.needs import Need, Needs
from hydrad.ops.notify.services import NotSent, Send, sender_for
from hydrad.ops.signals import uninterrupted
from hydrad.protocol.display import Record
from hydrad.system import edits
from hydrad.system.files import has_changed, signature_of, write_atomically
from hydrad.system.locks import try_lock

# In seconds.
LOOK_EVERY = 2.0  # at the settings
STATUS_TIMEOUT = 2.0
LEAVING_TIMEOUT = 5.0  # for the messages that are on their way

SAVE_EVERY = 1000  # events. Those since the last save are replayed, if the log still has them


class Link(Enum):
    """The state of the connection to the daemon."""

    NOT_TRIED = auto()
    DOWN = auto()
    CATCHING_UP = auto()  # on the events that were missed
    UP = auto()


@dataclass
class Channel:
    """A receiver, and how sending to it is going."""

    receiver: timing.Receiver
    send: Send
    is_sending: bool = False
    failures: int = 0
    retry_at: float = 0.0  # on the steady clock

    @property
    def place(self) -> str:
        return self.receiver.entries[0].place


def open_channels() -> list[Channel]:
    """Return a channel for each receiver in the settings. Raises HydradError."""
    receivers = timing.receivers_of(read_notify(paths.settings_file()))
    return [Channel(receiver, sender_for(receiver.entries[0])) for receiver in receivers]


class Notifier:
    """Sends each need once to each receiver that wants it, and keeps a note of that on disk."""

    def __init__(self, log: Callable[[str], None]) -> None:
        self._log, self._settings = log, paths.settings_file()
        self._signature = signature_of(self._settings)
        self._channels = {channel.receiver.id: channel for channel in open_channels()}
        self._file = paths.state_dir() / "notify/state.json"
        with edits.explained(self._file.parent, "use"):
            paths.state_dir().mkdir(0o700, parents=True, exist_ok=True)
            if try_lock(self._file.parent) is None:
                raise HydradError("another `hydrad notify` is running, perhaps as a service")
        self._needs = Needs()
        with suppress(OSError, ValueError):
            self._needs = msgspec.json.decode(self._file.read_bytes(), type=Needs)
        self._saved_seq = self._needs.seq or 0
        self._inbox: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._link = Link.NOT_TRIED

    def run(self) -> NoReturn:
        """Run until a signal comes, and then wait briefly for the messages on their way."""
        place = self._needs.seq, self._needs.epoch
        listener = threading.Thread(target=self._listen, args=place, daemon=True)
        listener.start()
        try:
            self._loop(listener)
        finally:
            until = time.monotonic() + LEAVING_TIMEOUT
            while any(x.is_sending for x in self._channels.values()) and time.monotonic() < until:
                self._take_inbox(0.1)
            self._save()

    def _loop(self, listener: threading.Thread) -> NoReturn:
        send_at = time.time()
        while listener.is_alive():
            has_news = self._take_inbox(min(max(send_at - time.time(), 0), LOOK_EVERY))
            if has_changed(self._settings, self._signature):
                self._reload()
                has_news = True
            if has_news or time.time() >= send_at:
                with uninterrupted():
                    send_at = self._send_due(time.time())
        raise HydradError("the daemon's events could not be read")

    def _take_inbox(self, timeout: float) -> bool:
        """Do the work that the threads have handed in. Returns False if none came in time."""
        try:
            work = self._inbox.get(timeout=timeout)
        except queue.Empty:
            return False
        with uninterrupted():
            work()
            for _ in range(self._inbox.qsize()):
                self._inbox.get()()
        return True

    def _listen(self, since: int | None, epoch: str | None) -> None:
        """Hand in all that the daemon says. Runs in a thread."""
        for message in events.follow(since, epoch):
            self._inbox.put(partial(self._take, message))

    def _take(self, message: Record) -> None:
        """Act on one message of `events.follow`."""
        if message["type"] == "disconnected":
            if self._link is not Link.DOWN:
                self._log(f"waiting for the daemon: {message['why']}")
            self._link = Link.DOWN
        elif message["type"] == "connected":
            self._link = Link.CATCHING_UP
        elif message["type"] == "status":
            self._link = Link.UP
            self._needs.take_status(message, time.time())
            self._save()
            self._log("watching for what needs you")
        else:
            self._needs.take_event(message, time.time())
            if message["seq"] - self._saved_seq >= SAVE_EVERY:
                self._save()

    def _send_due(self, now: float) -> float:
        """Start the messages that are due, and return when the next one will be."""
        self._needs.drop_expired(now)
        next_at, unsent = math.inf, set[Need]()
        for channel in self._channels.values():
            due = timing.unsent(self._needs, channel.receiver)
            unsent.update(due)
            if channel.is_sending or self._link in (Link.NOT_TRIED, Link.CATCHING_UP):
                continue
            if self._link is Link.DOWN:  # a prompt may have been answered since
                due = {need: at for need, at in due.items() if need.is_over}
            retry_at = now + channel.retry_at - time.monotonic()
            at = max(timing.send_at(due.values()), retry_at)
            if at <= now:
                channel.is_sending = True
                needs = [need for need in due if due[need] <= now]
                threading.Thread(target=self._send, args=(channel, needs), daemon=True).start()
            else:
                next_at = min(next_at, at)
        self._needs.drop_finished(unsent)
        return next_at

    def _send(self, channel: Channel, needs: list[Need]) -> None:
        """Send one message, and hand in how it went. Runs in a thread."""
        sessions: list[Record] = []
        started, failure = time.time(), None
        with suppress(HydradError):  # a prompt can be announced before its response is priced
            sessions += Client(timeout=STATUS_TIMEOUT).status()["sessions"]
        try:
            channel.send(words.compose(needs, sessions, started))
        except NotSent as error:
            failure = str(error)
        except Exception as error:  # or this channel would be sending for ever
            failure = f"the message could not be made: {error!r}"
        self._inbox.put(partial(self._finish, channel, needs, started, failure))

    def _finish(self, channel: Channel, needs: list[Need], at: float, failure: str | None) -> None:
        """Note that a message was sent, or else set the time to try again."""
        channel.is_sending = False
        if failure:
            if not channel.failures:
                self._log(f"{channel.place}: {failure}; trying again")
            channel.failures += 1
            channel.retry_at = time.monotonic() + timing.retry_after(channel.failures)
            return
        if channel.failures:
            self._log(f"{channel.place}: it works again")
        channel.failures = 0
        for need in needs:
            need.mark_told(channel.receiver.id, at)
        self._save()

    def _reload(self) -> None:
        """Read the entries again, keeping the state of the receivers that are still there."""
        self._signature = signature_of(self._settings)
        try:
            channels = {channel.receiver.id: channel for channel in open_channels()}
        except HydradError as error:
            self._log(f"{error}. The last good entries stay")
            return
        for id in channels.keys() & self._channels.keys():  # a message may be on its way
            self._channels[id].receiver = channels[id].receiver
            channels[id] = self._channels[id]
        self._channels = channels

    def _save(self) -> None:
        self._saved_seq = self._needs.seq or 0
        try:
            self._file.parent.mkdir(0o700, exist_ok=True)
            write_atomically(self._file, msgspec.json.encode(self._needs))
        except OSError as error:
            self._log(f"{self._file}: {error.strerror}; a restart may repeat a message")
