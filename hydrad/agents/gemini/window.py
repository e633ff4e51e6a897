"""The size that Gemini CLI works against, and where it compresses. It records neither."""

from typing import Any

from hydrad.agents.gemini.settings import settings_files
from hydrad.agents.interface.sizing import Situation, WindowRules
from hydrad.agents.shared import gemini_family
from hydrad.sessions.clues import Size, Trigger

# The client's own table, in which every other model has the usual window.
USUAL_WINDOW = 1_048_576
_WINDOWS = {"gemma-4-31b-it": 256_000, "gemma-4-26b-a4b-it": 256_000}
USUAL_THRESHOLD = 0.5


class Compression(WindowRules):
    def expect(self, situation: Situation) -> Size:
        size = _WINDOWS.get(situation.named.spelling, USUAL_WINDOW)
        return Size("expected", size, "registry", self.trigger(situation))

    def trigger(self, situation: Situation) -> Trigger:
        session = situation.session
        home = (session.path or "").rpartition("/tmp/")[0]
        files = settings_files(home if home.endswith("/.gemini") else situation.home, session.cwd)
        return Trigger(
            share=gemini_family.share_in(situation.files, files, _threshold) or USUAL_THRESHOLD
        )


def _threshold(settings: dict[str, Any]) -> object:
    return gemini_family.setting([settings], "model.compressionThreshold")
