"""How each real client is set up and driven against the mock API: one module an agent."""

from tests.rig.profiles.claude_code import ClaudeCode
from tests.rig.profiles.codex import Codex
from tests.rig.profiles.copilot import Copilot
from tests.rig.profiles.gemini import Gemini
from tests.rig.profiles.opencode import OpenCode
from tests.rig.profiles.pi import OldestPi, Pi
from tests.rig.profiles.qwen import OldestQwen, Qwen

PROFILES = {
    profile.agent: profile() for profile in (ClaudeCode, Codex, Gemini, OpenCode, Copilot, Pi, Qwen)
}
# The oldest supported releases that `make clients` installs beside the pins.
OLDEST = {f"{profile.agent}-oldest": profile() for profile in (OldestPi, OldestQwen)}
