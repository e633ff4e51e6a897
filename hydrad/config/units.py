"""Quantities as people type them: `200k`, `10MB`, `1h30m`."""

import re

from hydrad.errors import quoted

LARGEST = 2**53  # JSON readers count exactly up to here

_NUMBER = r"([1-9]\d{0,2}(?:,\d{3})+|\d[\d_]{0,30}(?:\.\d{1,30})?(?:e[+-]?\d{1,2})?|\.\d{1,30})\s*"
_TOKENS = {"": 1, "k": 10**3, "m": 10**6}
_BYTES = {"": 1, "b": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmg", 1)
    for suffix, base in (("", 1000), ("b", 1000), ("ib", 1024))
}
_SECONDS = {
    name: seconds
    for names, seconds in (
        ("ms", 0.001),
        ("s sec secs second seconds", 1),
        ("m min mins minute minutes", 60),
        ("h hr hrs hour hours", 3600),
        ("d day days", 86_400),
        ("w wk wks week weeks", 7 * 86_400),
    )
    for name in names.split()
}


def parse_tokens(value: object) -> int:
    return _whole(value, _TOKENS, "a number of tokens, such as 200000, 200k or 1M")


def parse_count(value: object) -> int:
    return _whole(value, _TOKENS, "a whole number, such as 200, 1k or 20M")


def parse_bytes(value: object) -> int:
    return _whole(value, _BYTES, "a size, such as 500kB, 10MB or 1GiB")


def parse_dollars(value: object) -> float:
    match = re.fullmatch(rf"(?:us)?\$?\s*{_NUMBER}(?:\$|usd)?", _text(value))
    if match and (amount := _number(match[1])) <= 10**9:
        return amount
    wanted = "an amount of dollars of 0 or more, such as 5 or '$0.50'"
    raise ValueError(f"{quoted(value)} is not {wanted}")


def parse_seconds(value: object) -> float:
    """A bare number is seconds."""
    text = _text(value)
    if re.fullmatch(_NUMBER, text):
        text += "s"
    part = _NUMBER + r"([a-z]+)\s*"
    if re.fullmatch(f"(?:{part})+", text):
        parts = re.findall(part, text)
        if all(unit in _SECONDS for _, unit in parts):
            seconds = sum(_number(number) * _SECONDS[unit] for number, unit in parts)
            if seconds <= LARGEST:
                return seconds
    raise ValueError(f"{quoted(value)} is not a duration, such as 90s, 30m or 1h30m")


def _whole(value: object, units: dict[str, int], wanted: str) -> int:
    match = re.fullmatch(_NUMBER + "([a-z]*)", _text(value))
    if match and match[2] in units:
        amount = _number(match[1]) * units[match[2]]
        # 200.000 is two hundred to some and two hundred thousand to others.
        whole = match[2] or (amount.is_integer() and not re.search(r"\.\d{3}$", match[1]))
        if whole and amount <= LARGEST:
            return round(amount)
    raise ValueError(f"{quoted(value)} is not {wanted}")


def _text(value: object) -> str:
    return str(value).strip().lower() if isinstance(value, str | int | float) else ""


def _number(text: str) -> float:
    return float(text.replace(",", "").replace("_", ""))


BY_KIND = {  # of a limit
    "count": parse_count,
    "size": parse_bytes,
    "duration": parse_seconds,
    "dollars": parse_dollars,
}
