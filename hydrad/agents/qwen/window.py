"""Where Qwen Code compacts, and its window where its rows do not state one."""

from typing import Any

from msgspec.structs import replace

from hydrad.agents.interface.launching import is_older
from hydrad.agents.interface.sizing import Situation, WindowRules
from hydrad.agents.qwen.launch import FLOOR
from hydrad.agents.qwen.settings import settings_files
from hydrad.agents.shared import gemini_family
from hydrad.sessions.clues import Size, Trigger

UNKNOWN_MODEL_WINDOW = 200_000
USUAL_THRESHOLD = 0.85
KEPT_FREE = 33_000  # for the summary and a margin, in a window that has room for them


class AutoCompact(WindowRules):
    def expect(self, situation: Situation) -> Size:
        """Guess the window. A current client states it for every model that it knows.

        For any other model it works to a fixed size. Older releases never state the window.
        """
        listed = super().expect(situation)
        if is_older(situation.session.evidence.version, than=FLOOR.version):
            return replace(listed, source="assumed")
        return replace(listed, size=UNKNOWN_MODEL_WINDOW, source="assumed")

    def trigger(self, situation: Situation) -> Trigger:
        session = situation.session
        home = (session.path or "").rpartition("/projects/")[0]
        files = settings_files(home if home.endswith("/.qwen") else situation.home, session.cwd)
        share = gemini_family.share_in(situation.files, files, _threshold) or USUAL_THRESHOLD
        stated = session.evidence.find(Size, situation.named.model, "stated") or situation.listed
        return Trigger(margin=KEPT_FREE if stated.size > KEPT_FREE else 0, share=share)


def _threshold(settings: dict[str, Any]) -> object:
    return gemini_family.setting([settings], "context.autoCompactThreshold")
