"""The list of rows, and the question that comes before anything is stopped or extended."""

from collections.abc import Iterable
from typing import ClassVar

import click
from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.message import Message
from textual.screen import ModalScreen
from textual.widget import Widget
from textual.widgets import Input, Label

from hydrad.cli.render.tables import legend
from hydrad.cli.top.rows import Row, lay_out
from hydrad.ops.board import Key

_FAR = 10**9


def as_text(lines: Iterable[str]) -> Text:
    """Never markup: a name may hold brackets."""
    return Text.from_ansi("\n".join(lines), no_wrap=True, overflow="ellipsis")


class Listing(Widget, can_focus=True):
    """It lays out only the rows on the screen, which DataTable cannot."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down,j", "move(1)", show=False),
        Binding("up,k", "move(-1)", show=False),
        Binding("pagedown,space", "turn(1)", show=False),
        Binding("pageup,b", "turn(-1)", show=False),
        Binding("end,G", f"move({_FAR})", show=False),
        Binding("home,g", f"move(-{_FAR})", show=False),
    ]

    class Moved(Message):
        pass

    def __init__(self) -> None:
        super().__init__()
        self.is_stale = False
        self.if_empty = ""
        self._rows: list[Row] = []
        self._cursor = self._first = 0
        self._chosen: Key | None = None  # until a person chooses one, the cursor stays at the top

    @property
    def selected(self) -> Row | None:
        return self._rows[self._cursor] if self._rows else None

    def show(self, rows: list[Row], if_empty: str) -> None:
        """Show `rows`, or the text `if_empty`. The cursor stays with its row if that moves."""
        self._rows, self.if_empty = rows, if_empty
        found = (i for i, row in enumerate(rows) if row.id == self._chosen) if self._chosen else ()
        self._cursor = next(iter(found), min(self._cursor, max(len(rows) - 1, 0)))
        self.refresh()

    def redraw(self, *, is_stale: bool) -> None:
        """Draw the rows again. They are stale while the daemon does not answer."""
        self.is_stale = is_stale
        self.refresh()

    def action_move(self, by: int) -> None:
        self._cursor = max(min(self._cursor + by, len(self._rows) - 1), 0)
        self._chosen = row.id if (row := self.selected) else None
        self.refresh()
        self.post_message(self.Moved())

    def action_turn(self, pages: int) -> None:
        self.action_move(pages * self._room)

    def on_click(self, event: events.Click) -> None:
        if 0 < event.y <= self._room:
            self.action_move(self._first + event.y - 1 - self._cursor)

    def on_mouse_scroll_down(self) -> None:
        self.action_move(1)

    def on_mouse_scroll_up(self) -> None:
        self.action_move(-1)

    def render(self) -> Text:
        if not self._rows:
            return Text(self.if_empty)
        room, total = self._room, len(self._rows)
        first = min(max(self._first, self._cursor - room + 1), self._cursor)
        self._first = first = min(first, max(total - room, 0))
        heading, *lines = lay_out(self._rows[first : first + room], self.size.width - 2)
        if self.is_stale:
            lines = [click.style(click.unstyle(line), dim=True) for line in lines]
        lines = [f"{'▶' if n == self._cursor else ' '} {x}" for n, x in enumerate(lines, first)]
        place = f"  {first + 1:,}-{first + room:,} of {total:,}" if total > room else ""
        return as_text([f"  {heading}", *lines, click.style(f"{place}  {legend(lines)}", dim=True)])

    @property
    def _room(self) -> int:
        return max(self.size.height - 2, 1)


class Question(ModalScreen[str | None]):
    """Returns what was typed, or None if the person backed out."""

    DEFAULT_CSS = """
    Question { align: center middle; }
    Question > Vertical { width: 70; max-width: 100%; height: auto; border: round; padding: 0 1; }
    Question Label { width: 100%; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss(None)")]

    def __init__(self, text: str, typed: str | None = None) -> None:
        """With nothing `typed` to start from, it asks for yes or no."""
        super().__init__()
        self._text, self._typed = text, typed

    def compose(self) -> ComposeResult:
        with Vertical():
            yield Label(self._text, markup=False)
            if self._typed is not None:
                yield Input(self._typed, select_on_focus=False, compact=True)

    def on_key(self, event: events.Key) -> None:
        if self._typed is None and event.key in ("y", "n"):
            self.dismiss("y" if event.key == "y" else None)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        self.dismiss(event.value)

    def on_input_changed(self, event: Input.Changed) -> None:
        event.stop()
