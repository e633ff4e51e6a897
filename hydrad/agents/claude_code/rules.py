"""How Claude Code picks its window and where it compacts, as measured on 2.1.358.

`tests/windows/test_client_rules.py` holds these rules against the real client's answers.
"""

import itertools
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

from msgspec import Struct, field

from hydrad.agents.claude_code.layers import Flags, Layer, is_on, tokens
from hydrad.protocol.records import WindowSource
from hydrad.sessions.clues import Size, Trigger
from hydrad.sessions.evidence import LONG_SUFFIX

MEASURED_ON = 2, 1, 358
DEFAULT_SINCE = 2, 1, 339  # before it, a long model worked against its whole window
SHORT, DEFAULT, LONG = 200_000, 400_000, 1_000_000
SMALLEST_WINDOW = 100_000
RESERVE, MARGIN = 20_000, 13_000

# The ids that the client knows. It treats any other, even of a known family, as a stranger.
_DEFAULT_400K = (
    *("opus-4-7", "opus-4-8", "opus-5", "opus-5-5", "opus-5-6"),
    *("sonnet-5", "sonnet-5-5", "sonnet-5-6", "haiku-5-5"),
    *("fable-5", "fable-5-1", "fable-5-2", "mythos-5", "mythos-5-1", "mythos-5-2"),
)
_ALWAYS_LONG = *_DEFAULT_400K, "mythos-preview"
_EITHER_SIZE = "opus-4-6", "sonnet-4-6"  # old transcripts do not say which
_LONG_BY_BETA = *_EITHER_SIZE, "sonnet-4", "sonnet-4-5"
_SMALL_REPLIES = {
    **dict.fromkeys(("3-5-sonnet", "3-5-haiku", "3-sonnet"), 8192),
    **dict.fromkeys(("3-opus", "3-haiku"), 4096),
}
_KNOWN = {
    *(*_ALWAYS_LONG, *_LONG_BY_BETA, *_SMALL_REPLIES),
    *("opus-4", "opus-4-1", "opus-4-5", "haiku-4-5", "3-7-sonnet"),
}
_ALIASES = {"opus": "opus-5-6", "sonnet": "sonnet-5-6", "haiku": "haiku-5-5", "fable": "fable-5-2"}
_STANDS_FOR = {"default": "opus", "best": "opus", "opusplan": "sonnet"}  # each has the same window

# A number with more digits or a letter is no minor version: a date, say, or `-1m`.
_ID = re.compile(
    r"claude-(3(?:-[57])?-(?:opus|sonnet|haiku)|mythos-preview"
    r"|(?:opus|sonnet|haiku|fable|mythos)-\d+(?:-\d\d?(?![\da-z]))?)"
)


class Outside(Struct, frozen=True, kw_only=True):
    """What is known of one session from outside."""

    model: str  # the id that the client asked for
    exact: bool = True  # False where the id may have lost its `[1m]`
    answered_by: str | None = None
    version: str | None = None
    ceiling: int | None = None  # `context_window_size`, from a hook
    environment: Mapping[str, str] | None = None  # None until a hook has run
    flags: Flags = field(default_factory=Flags)
    layers: Sequence[tuple[str, Layer]] = ()  # each with its tier, weakest first
    saw_prompt: bool = False  # the transcript has the prompt of its first call
    unlisted: tuple[int, WindowSource] = SHORT, "assumed"  # for a model of another maker


@lru_cache(maxsize=256)
def model_key(model: str) -> str:
    """One spelling for all the ids that the client gives the same window."""
    name, text = _name(model), model.strip().lower()
    bare = f"claude-{name}" if name in _KNOWN else text.replace(LONG_SUFFIX, "")
    return bare + LONG_SUFFIX * (LONG_SUFFIX in text and name not in _ALWAYS_LONG)


def is_known(model: str | None) -> bool:
    return _name(model or "") in _KNOWN


def expect(seen: Outside) -> Size:
    """The window by the client's rules; `assumed` if it hangs on something that we cannot see."""
    # The client drops a whole file for one bad value, and we do not have its whole schema.
    choices = [(True, False) if layer.doubtful else (True,) for _, layer in seen.layers]
    likeliest, *others = (
        _expect(seen, list(itertools.compress(seen.layers, believed)))
        for believed in itertools.islice(itertools.product(*choices), 64)
    )
    if seen.flags.hidden or any(other.size != likeliest.size for other in others):
        return _expect(seen, seen.layers, sure=False)
    return likeliest


def model_at_resume(flags: Flags, env: Mapping[str, str]) -> str:
    """Empty if it takes the session's last model up again, which outranks its settings."""
    given = flags.model or env.get("ANTHROPIC_MODEL", "")
    return _behind_alias(_STANDS_FOR.get(given, given), env)


def trigger(env: Mapping[str, str], reserve: int, watches: bool) -> Trigger:
    """A client that `watches` no threshold waits for the API to refuse, whatever the percentage."""
    return Trigger(reserve, MARGIN, (watches and _share(env)) or 1.0)


def _expect(seen: Outside, layers: Sequence[tuple[str, Layer]], sure: bool = True) -> Size:
    env = _environment(seen, layers)
    deployments = {key: id for _, layer in layers for key, id in layer.deployments.items()}
    name = _name(deployments.get(seen.model.replace(LONG_SUFFIX, ""), seen.model))
    switches = [layer.compacts for _, layer in layers if layer.compacts is not None]
    compacts = switches[-1:] != [False] and not (
        is_on(env.get("DISABLE_COMPACT")) or is_on(env.get("DISABLE_AUTO_COMPACT"))
    )
    # The variable holds even where the client never compacts; the flag and the settings do not.
    cap = tokens(env.get("CLAUDE_CODE_AUTO_COMPACT_WINDOW"))
    if cap:
        cap = max(cap, SMALLEST_WINDOW)
    elif compacts:
        cap = _cap(seen, name, env, layers)
    whole, source, larger = _model_window(seen, name, env)
    size, widens_to = whole, 0
    if cap:
        size, larger = min(cap, whole), min(cap, larger)
        source = "client" if cap <= whole else source
    elif whole > DEFAULT and _has_default_window(name, seen.version):
        if not compacts or _share(env):
            source = "client"
        else:
            size, larger, source = DEFAULT, whole, "registry" if name in _KNOWN else "assumed"
            # A first call with nothing before it may be the middle of a conversation.
            widens_to = whole if seen.saw_prompt or seen.environment is not None else 0
    reply = tokens(env.get("CLAUDE_CODE_MAX_OUTPUT_TOKENS")) or RESERVE
    reserve = min(reply, _SMALL_REPLIES.get(name, RESERVE))
    watches = bool(cap) or _watches_by_default(seen, name, env)
    sizing = [env.get(f"CLAUDE_CODE_{n}") for n in ("DISABLE_1M_CONTEXT", "MAX_CONTEXT_TOKENS")]
    setup = f"{cap} {compacts} {bool(_share(env))} {seen.flags.long_beta} {sizing}"
    return Size(
        "expected",
        size,
        source if sure else "assumed",
        trigger(env, reserve, watches) if compacts else None,
        widens_to,
        if_outgrown=larger if sure else max(larger, whole),
        setup=None if seen.environment is None else setup,
        model=model_key(seen.model),
    )


def _model_window(
    seen: Outside, name: str, env: Mapping[str, str]
) -> tuple[int, WindowSource, int]:
    """Its size, how we know, and the next size if a call proves it too small."""
    forced = tokens(env.get("CLAUDE_CODE_MAX_CONTEXT_TOKENS"))
    if told := seen.ceiling or (is_on(env.get("DISABLE_COMPACT")) and forced):
        return told, "client", 0
    if _asks_for_long(seen, name, env):
        return LONG, "registry", 0
    if forced and name not in _KNOWN:
        return forced, "client", 0
    if is_on(env.get("CLAUDE_CODE_DISABLE_1M_CONTEXT")):
        return SHORT, "client", 0
    if name in _ALWAYS_LONG:
        return LONG, "registry", 0
    if name in _EITHER_SIZE:
        return SHORT, "registry" if seen.exact else "assumed", LONG
    if name in _KNOWN:
        return SHORT, "registry", 0
    # Since when it gives a stranger the long window is not known, and the model may hold less.
    is_claude = name or is_known(seen.answered_by)
    if is_claude and _release(seen.version) >= DEFAULT_SINCE:
        return LONG, "assumed", 0
    size, source = seen.unlisted
    return size, source, LONG if source == "assumed" else 0


def _asks_for_long(seen: Outside, name: str, env: Mapping[str, str]) -> bool:
    by_beta = seen.flags.long_beta and (name in _LONG_BY_BETA or name not in _KNOWN)
    asks = by_beta or LONG_SUFFIX in seen.model.lower()
    return asks and not is_on(env.get("CLAUDE_CODE_DISABLE_1M_CONTEXT"))


def _has_default_window(name: str, version: str | None) -> bool:
    """A release after ours probably knows the newer members of a family."""
    if name in _KNOWN:
        return name in _DEFAULT_400K and _release(version) >= DEFAULT_SINCE
    return bool(name) and _release(version) > MEASURED_ON


def _watches_by_default(seen: Outside, name: str, env: Mapping[str, str]) -> bool:
    if name in _ALWAYS_LONG:
        return True
    if _asks_for_long(seen, name, env):
        return False
    if name in _KNOWN:
        return name in _EITHER_SIZE
    exempt = is_on(env.get("CLAUDE_CODE_DISABLE_UNKNOWN_MODEL_WINDOW_ENFORCEMENT"))
    return not exempt and "application-inference-profile" not in seen.model


def _cap(
    seen: Outside, name: str, env: Mapping[str, str], layers: Sequence[tuple[str, Layer]]
) -> int | None:
    """The auto-compact window that the user set. Inside, 0 stands for "auto"."""
    if seen.flags.window is not None:
        return seen.flags.window or None
    wanted = name if name in _KNOWN else _settings_key(seen.model, env)
    # The files of one tier are merged, so a model's entry in any of them comes first.
    for _, members in itertools.groupby(reversed(layers), key=lambda pair: pair[0]):
        tier = [layer for _, layer in members]
        entries = (entry for layer in tier for entry in layer.by_model.items())
        sizes = [size for key, size in entries if _settings_key(key, env) == wanted]
        if sizes := sizes or [layer.window for layer in tier if layer.window]:
            return sizes[0] or None
    return None


def _settings_key(model: str, env: Mapping[str, str]) -> str:
    id = _behind_alias(model, env)
    return _name(id) if is_known(id) else id.lower().replace(LONG_SUFFIX, "")


def _behind_alias(model: str, env: Mapping[str, str]) -> str:
    alias, suffix, _ = model.lower().partition(LONG_SUFFIX)
    if alias not in _ALIASES:
        return model
    id = env.get(f"ANTHROPIC_DEFAULT_{alias.upper()}_MODEL") or f"claude-{_ALIASES[alias]}"
    return id.removesuffix(suffix) + suffix


def _environment(seen: Outside, layers: Sequence[tuple[str, Layer]]) -> dict[str, str]:
    """A hook's environment already has the `env` of each file that the client accepted."""
    usable = (layer for _, layer in layers if seen.environment is None or not layer.doubtful)
    from_files = {name: value for layer in usable for name, value in layer.env.items()}
    return {**seen.flags.env, **from_files, **(seen.environment or {})}


def _share(env: Mapping[str, str]) -> float | None:
    number = re.match(r"\s*(\d*\.?\d+)", env.get("CLAUDE_AUTOCOMPACT_PCT_OVERRIDE", ""))
    return float(number[1]) / 100 if number and 0 < float(number[1]) <= 100 else None


@lru_cache(maxsize=256)
def _name(model: str) -> str:
    """The Claude model inside an id, such as `opus-4-8`; empty if there is none."""
    found = _ID.findall(model.lower().replace(".", "-"))
    return str(found[-1]).removesuffix("-0") if found else ""


@lru_cache(maxsize=64)
def _release(version: str | None) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d{1,9}", version or "")[:3])) or MEASURED_ON
