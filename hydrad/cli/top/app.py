"""The application: it keeps the screen up with the board, and acts on keys."""

import asyncio
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import ClassVar, Literal, TypeVar

import click
from rich.cells import cell_len
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Input, Static

from hydrad.cli.top import days, panes, spending, steering
from hydrad.cli.top.rows import Row, matching, rows_of
from hydrad.cli.top.widgets import Listing, Question, as_text
from hydrad.client import Client
from hydrad.errors import HydradError
from hydrad.ops.board import Board
from hydrad.protocol import Message
from hydrad.protocol.display import printable
from hydrad.protocol.events import EVENT_TYPES, HOST_TYPES
from hydrad.system.pacing import Pace

FRAME = 0.1  # seconds between two looks at what has come
POLL_EVERY = 2.0
TIMEOUT = 5.0  # a daemon that takes longer over a status counts as hung
FLEET_POLL_EVERY = 15.0  # a fleet's status reads every host's records
SPEND_SHARE = 0.02  # of the time, at most, goes to asking for the days' spend
SESSIONS_A_SECOND = 10_000  # to be put in order; a poll costs ten times as much

_KEYS = "q quit  enter details  B budgets  d days  / filter  s stop  e extend  J jump"

T = TypeVar("T")


def show(client: Client) -> None:
    board = Board(client.subscribe(types=EVENT_TYPES | HOST_TYPES if client.nats else EVENT_TYPES))
    asker = client if client.nats else Client(timeout=TIMEOUT)
    board.listen(_polls(asker, board))
    board.listen(_spend_polls(asker))
    cell_len("界")  # loads its table of widths now, and not in the middle of an upgrade
    app = Top(board, asker)
    if error := app.run():
        raise error
    sys.exit(app.return_code)


class Top(App[HydradError | None]):
    ENABLE_COMMAND_PALETTE = False
    AUTO_FOCUS = "Listing, Question Input"
    CSS = """
    Screen { overflow: hidden; }
    #header { margin-bottom: 1; }
    Listing { height: 1fr; }
    #filter { display: none; }
    #keys { text-style: dim; }
    Static { text-wrap: nowrap; text-overflow: ellipsis; }
    Question Label { text-wrap: wrap; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("q", "quit"),
        Binding("ctrl+c", "quit", priority=True),  # also under a question
        Binding("enter", "toggle_details"),
        Binding("B", "toggle_pane('budgets')"),
        Binding("d", "toggle_pane('days')"),
        Binding("slash", "filter"),
        Binding("escape", "clear"),
        Binding("s", "stop"),
        Binding("e", "extend"),
        Binding("J", "jump"),
    ]

    def __init__(self, board: Board, client: Client) -> None:
        super().__init__(ansi_color=True)
        self.theme = "ansi-dark"
        self._board, self._client = board, client
        self._header, self._pane, self._listing = Static(id="header"), Static(), Listing()
        self._filter = Input(placeholder="filter", id="filter", compact=True)
        self._shown: Literal["events", "details", "days", "budgets"] = "events"  # below the rows
        self._keys = Static(_KEYS, id="keys")
        self._has_news = False
        self._drawn_at, self._needy = 0.0, 0

    def compose(self) -> ComposeResult:
        yield from (self._header, self._listing, self._pane, self._filter, self._keys)

    def on_mount(self) -> None:
        for number in signal.SIGHUP, signal.SIGINT, signal.SIGTERM:
            asyncio.get_running_loop().add_signal_handler(number, self._leave, number)
        self.set_interval(FRAME, self._look)
        self._put_in_order()

    def on_resize(self) -> None:
        self.call_after_refresh(self._draw)

    def on_listing_moved(self) -> None:
        self._draw()

    def on_input_changed(self) -> None:
        self._put_in_order()

    def on_input_submitted(self) -> None:
        self._filter.display = bool(self._filter.value)
        self._listing.focus()

    def action_toggle_details(self) -> None:
        self._shown = "events" if self._shown == "details" else "details"
        self._listing.action_move(0)

    def action_toggle_pane(self, pane: Literal["days", "budgets"]) -> None:
        self._shown = "events" if self._shown == pane else pane
        self._draw()

    def action_filter(self) -> None:
        self._filter.display = True
        self._filter.focus()

    def action_clear(self) -> None:
        self._filter.clear()
        self._filter.display, self._shown = False, "events"
        self._listing.focus()
        self._draw()

    async def action_stop(self) -> None:
        await self._offer(steering.to_stop)

    async def action_extend(self) -> None:
        await self._offer(steering.to_extend)

    async def action_jump(self) -> None:
        if arrival := await self._attempt(steering.jump, self._client, self._listing.selected):
            self.notify(printable(arrival.words), markup=False)

    async def _offer(self, make: Callable[[Client, Row | None], steering.Offer]) -> None:
        """Ask before the selected row is changed, and tell what came of it."""
        if self._client.nats:
            self.notify("Steer an agent on its own machine.", severity="warning")
            return
        self._listing.action_move(0)  # from now on the cursor stays with this row
        if (offer := await self._attempt(make, self._client, self._listing.selected)) is None:
            return

        async def answered(answer: str | None) -> None:
            if answer is not None and (outcome := await self._attempt(offer.act, answer)):
                self.notify(outcome, markup=False)

        self.push_screen(Question(offer.question, offer.typed), answered)

    async def _attempt(self, work: Callable[..., T], *arguments: object) -> T | None:
        """Call a function that may wait for the daemon. If it fails, show why and return None."""
        try:
            return await asyncio.to_thread(work, *arguments)
        except (HydradError, click.UsageError) as error:
            self.notify(printable(str(error)), severity="error", markup=False)
            return None

    def _leave(self, number: int) -> None:
        _end_if_hung_up()
        self.exit(return_code=128 + number)

    def _look(self) -> None:
        _end_if_hung_up()
        try:
            self._has_news |= self._board.update(0)
        except HydradError as error:
            self.exit(error)
        waited = time.monotonic() - self._drawn_at
        if self._has_news and waited >= len(self._board.sessions) / SESSIONS_A_SECOND:
            self._put_in_order()
        elif waited >= 1:  # ages grow
            self._draw()

    def _put_in_order(self) -> None:
        board, search = self._board, self._filter.value
        paces = spending.hourly(board.spend_lately, board.sessions, time.time())
        rows = rows_of(board.sessions, board.runs, board.budgets.values(), paces)
        self._needy = sum(row.needs_a_person for row in rows if not row.is_indented)
        if_empty = "Nothing matches." if search else "No live sessions."
        self._listing.show(matching(rows, search), if_empty)
        self._has_news = False
        self._draw()

    def _draw(self) -> None:
        board, (width, height), row = self._board, self.size, self._listing.selected
        if self._shown == "days":
            lines = days.chart(board.spend, width, height // 2)
        elif self._shown == "budgets":
            lines = panes.budgets(board, width, height // 2)
        elif self._shown == "details" and row:
            lines = panes.details(row, width, height // 2)
        else:
            lines = panes.recent(board, width, height // 4) if height >= 12 else []
        self._header.update(as_text(panes.header(board, self._needy, width)))
        self._pane.update(as_text(lines))
        self._pane.display = bool(lines)
        self._listing.redraw(is_stale=not (board.connected and board.answering))
        self._drawn_at = time.monotonic()


def _end_if_hung_up() -> None:
    """Textual would spin on a terminal that is gone, and hang as it tried to restore it."""
    if not os.isatty(0):
        os._exit(128 + signal.SIGHUP)


def _polls(client: Client, board: Board) -> Iterator[Message]:
    """Counters, budgets, quota and health change without an event."""
    while True:
        time.sleep(max(POLL_EVERY, 10 * len(board.sessions) / SESSIONS_A_SECOND))
        if client.nats:
            board.poll_is_due.wait(FLEET_POLL_EVERY - POLL_EVERY)
            board.poll_is_due.clear()
        try:
            yield {**client.status(), "type": "poll"}
        except HydradError:  # a hung daemon keeps the subscription open
            yield {"type": "poll_failed"}


def _spend_polls(client: Client) -> Iterator[Message]:
    """Yield the spend of the last days and minutes again and again; None while it cannot be had."""
    pace = Pace(FLEET_POLL_EVERY if client.nats else POLL_EVERY, SPEND_SHARE)
    while True:
        by_day = lately = None
        with pace.working(), suppress(HydradError):
            by_day = client.spend()
            lately = client.spend(
                by="host,session" if client.nats else "session", since=spending.LATELY
            )
        yield {"type": "spend", "days": by_day, "lately": lately}
        time.sleep(pace.pause)
