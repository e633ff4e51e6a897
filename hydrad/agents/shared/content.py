"""The size of message content, and its stated cost. The text itself goes no further than this."""

from msgspec import Raw, Struct
from msgspec.json import Decoder

from hydrad.spend.pricing import MOST_STATED_USD
from hydrad.system import jsonl

_BRACKET, _QUOTE = b'["'
_IMAGES = ("image", "input_image", "document", "pdf")
_TOOL_DEFINITION = 2500  # typical bytes of the schema that the API puts in for a `tool_reference`


class Part(Struct, gc=False):
    type: str = ""
    text: Raw = Raw()


_PART = Decoder(Part)
_PARTS = Decoder(list[Part])
_TEXT = Decoder(str)


def measure(content: Raw) -> tuple[int, int]:
    """Bytes of text as JSON spells it, and images, in a string or a list of parts."""
    size = len(content)
    if size < 2:
        return 0, 0
    if memoryview(content)[0] != _BRACKET:
        return size - 2, 0  # without its quotes
    try:
        parts = _PARTS.decode(content)
    except jsonl.UNREADABLE:
        return size, 0
    size = images = 0
    for part in parts:
        size += _TOOL_DEFINITION if part.type == "tool_reference" else len(part.text)
        images += part.type in _IMAGES
    return size, images


def measure_file(file: Raw) -> tuple[int, int]:
    """The same for an attached file, whose base64 says nothing of its cost if it is a picture."""
    is_picture = any(part.type in _IMAGES for part in jsonl.readable(_PART, [bytes(file)]))
    return (0, 1) if is_picture else (len(file), 0)


def output_size(response: Raw) -> int:
    """Bytes of a tool's output: text in UTF-8, and anything else as JSON."""
    if not response or memoryview(response)[0] != _QUOTE:
        return len(response)
    return len(jsonl.decode(_TEXT, bytes(response)).encode())


def is_empty_text(output: Raw) -> bool:
    """Tell whether a tool's output is there, and is a text of no length."""
    return len(output) == 2 and bytes(output) == b'""'


def stated_dollars(figure: Raw) -> float | None:
    """Return the cost that a client wrote; None unless it is a sensible number above 0."""
    try:
        usd = float(figure)
    except ValueError:
        return None
    return usd if 0 < usd <= MOST_STATED_USD else None
