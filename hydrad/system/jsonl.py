"""Decoding JSON as the agents really leave it on disk."""

import re
from collections.abc import Iterable, Iterator
from typing import TypeVar

import msgspec

T = TypeVar("T")

# msgspec's own errors and UnicodeDecodeError are ValueErrors.
UNREADABLE = (ValueError, RecursionError)

_ESCAPES = re.compile(
    rb"\\(?:\\|ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(ud[89a-f][0-9a-f]{2}))", re.IGNORECASE
)
_STRING_OR_BRACKET = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|([\[{])|([\]}])', re.DOTALL)
_STRING_OR_LAST_COMMA = re.compile(rb'("(?:[^"\\]++|\\.)*+"?)|,(?=\s*+[\]}])', re.DOTALL)
_STRING_OR_COMMENT = re.compile(rb'("(?:[^"\\]++|\\.)*+"?)|//[^\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
_STRING_OR_NAN = re.compile(rb'("(?:[^"\\]++|\\.)*+"?)|NaN|-?Infinity', re.DOTALL)
_DEEPEST = 64  # far below anything that a reader looks at
_skip = msgspec.json.Decoder(msgspec.Raw).decode


def decode(decoder: msgspec.json.Decoder[T], data: bytes) -> T:
    """Raises one of UNREADABLE."""
    try:
        return decoder.decode(data)
    except msgspec.ValidationError:
        raise
    except UNREADABLE:
        # Node writes half an emoji as a lone surrogate, which no strict parser takes.
        mended = _ESCAPES.sub(lambda escape: rb"\ufffd" if escape[1] else escape[0], data)
    try:
        return decoder.decode(mended.decode("utf-8-sig", "replace"))
    except RecursionError:
        return decoder.decode(_flattened(mended).decode("utf-8-sig", "replace"))


def readable(decoder: msgspec.json.Decoder[T], lines: Iterable[bytes]) -> Iterator[T]:
    for line in lines:
        try:
            row = decode(decoder, line)
        except UNREADABLE:
            continue
        yield row


def is_whole(line: bytes) -> bool:
    """Tell whether a line is one JSON value, without decoding it. A torn one may hide another."""
    try:
        _skip(line)
    except UNREADABLE:
        return False
    return True


def without_comments(data: bytes) -> bytes:
    """Several clients allow them in their settings, and a comma after the last item too."""
    for pattern in _STRING_OR_COMMENT, _STRING_OR_LAST_COMMA:
        data = pattern.sub(lambda token: token[1] or b" ", data)
    return data


def without_nan(data: bytes) -> bytes:
    """Replace NaN and Infinity, which are not JSON, with null, so that the rest can be read."""
    if b"NaN" not in data and b"Infinity" not in data:
        return data
    return _STRING_OR_NAN.sub(lambda token: token[1] or b"null", data)


def _flattened(data: bytes) -> bytes:
    """A model can nest a tool's input past any parser's stack. Blank the depths, at equal size."""
    flat, depth, start = bytearray(data), 0, 0
    for token in _STRING_OR_BRACKET.finditer(data):
        if token[1]:
            depth += 1
            start = token.end() if depth == _DEEPEST else start
        elif token[2]:
            if depth == _DEEPEST:
                flat[start : token.start()] = b" " * (token.start() - start)
            depth -= 1
    return bytes(flat)
