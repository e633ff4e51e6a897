"""Reading a model's id: which spellings name the same model, and which family it is in."""

import re
from typing import NamedTuple

from hydrad.sessions.evidence import LONG_SUFFIX

REGIONS = "us", "us-gov", "eu", "apac", "jp", "au", "ca", "in"

_BEDROCK = re.compile(
    rf"(?:(global|{'|'.join(REGIONS)})\.)?"
    r"(?:amazon|anthropic|cohere|deepseek|google|meta|minimax|mistral|moonshot|moonshotai|nvidia"
    r"|openai|qwen|writer|xai|zai)\.(?=[a-z])"
)
_BEDROCK_REVISION = re.compile(r"-(?:v\d(?::\d)?|\d:\d)(?::\d+k)?$")
_CLAUDE_REVISION = re.compile(r"^(claude-.*\d.*)-v\d(?::\d)?(?=@|$)")
_MAKER_PREFIX = re.compile(r"^(?:databricks-|(?:anthropic|openai|google)[-_:]+)(?=[a-z])")
_DECIMAL_POINT = re.compile(r"(?<=\d)p(?=\d)|[.@_]")  # Fireworks writes 3.1 as `3p1`
_RELEASE = re.compile(r"-(?:20\d\d-?[01]\d-?[0-3]\d|00\d|latest|preview|default)$")
_SHORT_RELEASE = re.compile(r"(?:-preview|-exp)?(?:-[01]\d-?(?:[0-3]\d|20\d\d)|-customtools)?$")
_VARIANT = re.compile(r"[-:](fast|ultrafast|priority|flex|batch|free)(?=(?:\[1m\])?$)")
_VERSION = re.compile(r"(?<!\d)(1?\d)(?:-([1-9]\d?|0))?(?![\dbx])")
_WORD = re.compile(r"a?\d+b\b|[a-z]{2,}|^[a-z]")  # a size such as `120b` is a word too
_EMPTY_WORDS = {"chat", "exp", "instruct", "it", "latest", "maas", "preview"}


def plain_name(model: str) -> str:
    """Return the id without a provider's spelling. A date stays, as it may have its own price."""
    name = _last_part(model)
    if prefix := _BEDROCK.match(name):
        brand = "deepseek-" if prefix[0].endswith("deepseek.") else ""  # as in `deepseek.r1`
        name = brand + _BEDROCK_REVISION.sub("", name[prefix.end() :])
    name = _CLAUDE_REVISION.sub(r"\1", _MAKER_PREFIX.sub("", name))
    return _DECIMAL_POINT.sub("-", name)


def bedrock_region(model: str) -> str | None:
    """Return the region in one of Bedrock's ids: empty if it has none, None for any other id."""
    prefix = _BEDROCK.match(_last_part(model))
    return (prefix[1] or "") if prefix else None


def releases(name: str) -> list[str]:
    """Return a plain name, and then its forms without a full date, `-preview` or `-latest`."""
    forms = [name]
    while len(forms) < 4 and (release := _RELEASE.search(forms[-1])):
        forms.append(forms[-1][: release.start()])
    return forms


def without_short_date(name: str) -> str:
    """Drop a date such as `-0528`. Some makers use one for a new model with a new price."""
    return _SHORT_RELEASE.sub("", name, count=1)


def split_variant(model: str) -> tuple[str, str]:
    """Return the id without a suffix such as `-fast` or `:free`, and that suffix's word."""
    model = model.strip().lower()
    suffix = _VARIANT.search(model)
    return (_VARIANT.sub("", model), suffix[1]) if suffix else (model, "")


class Family(NamedTuple):
    """For `claude-opus-4-8`: the words `claude` and `opus`, and the version 4.8."""

    words: tuple[str, ...]
    version: float

    @property
    def brand(self) -> str:
        return self.words[0] if self.words else ""


def family_of(name: str) -> Family:
    name = releases(name)[-1]
    words = tuple(word for word in _WORD.findall(name) if word not in _EMPTY_WORDS)
    number = _VERSION.search(name)
    return Family(words, float(f"{number[1]}.{number[2] or 0}") if number else 0.0)


def _last_part(model: str) -> str:
    return model.strip().lower().removesuffix(LONG_SUFFIX).rpartition("/")[2]
