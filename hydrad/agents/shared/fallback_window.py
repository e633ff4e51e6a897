"""The window in a client with a catalogue of its own, when hydrad cannot find the model in it."""

import re

from msgspec.structs import replace

from hydrad.sessions.clues import Size

# The registry has the window that these get by default. Such clients use their whole million.
_WIDENED = re.compile(r"claude-(?:opus|sonnet)-4[.-]6")
_WHOLE_WINDOW = 1_000_000


def likely_window(asked: str, listed: Size) -> Size:
    """Return the window for `provider/model`, given what the registry lists for it."""
    if listed.source == "client":  # a hook has told it
        return listed
    # GitHub tells a client the windows for its account.
    if _WIDENED.search(asked) and not asked.startswith("github-copilot/"):
        return Size("expected", _WHOLE_WINDOW, "assumed")
    # The clients agree with the registry on Anthropic's windows. Elsewhere they often differ.
    return listed if asked.startswith("anthropic/") else replace(listed, source="assumed")
