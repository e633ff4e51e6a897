import json

from tests.rig.home import put
from tests.rig.profiles.profile import MARK, Profile


class Pi(Profile):
    agent, program, binary, node = "pi", "pi", ".bin/pi", (22, 19)
    settings = ".pi/agent/settings*", ".pi/agent/models.json", ".pi/agent/extensions/*"
    window, compacts_at, counts_output = 200_000, 183_617, True
    asks_for_summary = "<conversation>|# Conversation"

    def configure(self, home, url):
        put(home / ".pi/agent/models.json", {"providers": {"anthropic": {"baseUrl": url}}})
        # It keeps that much of the text, and the mock's conversations are short.
        put(home / ".pi/agent/settings.json", {"compaction": {"keepRecentTokens": 100}})
        return {"ANTHROPIC_API_KEY": "dummy", "PI_OFFLINE": "1"}

    def command(self, prompt="RUN:main"):
        return ["pi", "--model", "anthropic/claude-haiku-4-5", "-p", prompt]

    def shell(self, command=MARK):
        return "bash", {"command": command}

    def delegate(self, script):
        return []

    def add_own_hook(self, home, command):
        put(
            home / ".pi/agent/extensions/own.js",
            'import { execSync } from "node:child_process";\n'
            "export default (pi) => "
            f'pi.on("tool_call", () => void execSync({json.dumps(command)}));\n',
        )


class OldestPi(Pi):
    binary = "pi-oldest/dist/bundle/cli.js"
