"""pi's windows, which are its own, and where it compacts. Its session files have neither."""

import re
from typing import Any

from msgspec.structs import replace

from hydrad.agents.interface.sizing import Situation, WindowRules, count_at, table_at
from hydrad.agents.pi import catalogue
from hydrad.agents.shared.fallback_window import likely_window
from hydrad.sessions.clues import Size, Trigger

RESERVED = 16_384

# For when pi's catalogue cannot be found, or has dropped the model: the first pattern that matches
# `provider/model`. A ChatGPT plan has smaller windows than the API. With an API key, pi keeps below
# the size from which OpenAI charges more.
_USUAL_WINDOWS = (
    (re.compile(r"openai-codex/gpt-(?:6\.1-(?:sol|terra)|6\.2-sol)"), 500_000),
    (re.compile(r"openai-codex/.*-spark"), 128_000),
    (re.compile(r"openai-codex/.*"), 272_000),
    (re.compile(r"openai/gpt-(?:5\.[45]|[\d.]+-(?:luna|terra|sol|astra))"), 272_000),
)


class Catalogues(WindowRules):
    names_provider = True

    def expect(self, situation: Situation) -> Size:
        return replace(_window(situation), trigger=self.trigger(situation))

    def trigger(self, situation: Situation) -> Trigger | None:
        cwd, model = situation.session.cwd, situation.named.spelling
        places = [situation.home, f"{cwd}/.pi"] if cwd else [situation.home]
        layers = [situation.files.read(f"{x}/settings.json", _compaction) or {} for x in places]
        if [x["enabled"] for x in layers if "enabled" in x][-1:] == [False]:
            return None
        tables = *layers, *(table_at(layer, "modelOverrides", model) for layer in layers)
        given = [n for table in tables if (n := count_at(table, "reserveTokens")) is not None]
        return Trigger(reserve=[RESERVED, *given][-1] - 1)  # it waits until that line is passed


def _window(situation: Situation) -> Size:
    """Return the window that a hook told, or else the one in pi's files, or else a guess."""
    listed, asked = situation.listed, situation.named.spelling
    if listed.source == "client":
        return listed
    provider, _, model = asked.partition("/")
    if size := catalogue.look_up(situation.files, situation.home, provider, model).window:
        return Size("expected", size)
    for pattern, size in _USUAL_WINDOWS:
        if pattern.fullmatch(asked):
            return Size("expected", size, "assumed", if_outgrown=listed.size)
    return likely_window(asked, listed)


def _compaction(settings: dict[str, Any]) -> dict[str, Any]:
    return table_at(settings, "compaction")
