"""Where Copilot CLI compacts. Each usage record states the window."""

from contextlib import suppress

from msgspec.structs import replace

from hydrad.agents.interface.sizing import Situation, WindowRules
from hydrad.sessions.clues import Size, Trigger

THRESHOLD_VARIABLE = "COPILOT_BACKGROUND_COMPACTION_THRESHOLD"


class BackgroundCompaction(WindowRules):
    def expect(self, situation: Situation) -> Size:
        """Guess the window where no record states it: GitHub's is often below the model's own."""
        return replace(super().expect(situation), source="assumed")

    def trigger(self, situation: Situation) -> Trigger:
        given = (situation.session.evidence.environment or {}).get(THRESHOLD_VARIABLE, "")
        with suppress(ValueError):
            if 0 < float(given) <= 1:
                return Trigger(share=float(given))
        return Trigger(share=0.8)
