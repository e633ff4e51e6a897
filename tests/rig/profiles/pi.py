import json

from tests.rig.api import providers
from tests.rig.home import put
from tests.rig.profiles.profile import MARK, Profile, merge_into


class Pi(Profile):
    agent, program, binary, node = "pi", "pi", ".bin/pi", (22, 19)
    settings = ".pi/agent/settings*", ".pi/agent/models.json", ".pi/agent/extensions/*"
    window, compacts_at, counts_output = 200_000, 183_617, True
    asks_for_summary = "<conversation>|# Conversation"
    greeting, busy = "claude-haiku-4-5", "Working"
    clear = "/new"
    lacks = {
        "question": "it has no tool that asks one",
        "waiting_for_the_reset": "it gives up on any delay of more than a minute",
    }
    outage = providers.anthropic_outage()
    bad_key = providers.anthropic_bad_key()
    no_credit = providers.anthropic_no_credit()

    def configure(self, home, url):
        put(home / ".pi/agent/models.json", {"providers": {"anthropic": {"baseUrl": url}}})
        # It keeps that much of the text, and the mock's conversations are short.
        put(home / ".pi/agent/settings.json", {"compaction": {"keepRecentTokens": 100}})
        return {"ANTHROPIC_API_KEY": "dummy", "PI_OFFLINE": "1"}

    def subscribe(self, home):
        login = {"type": "oauth", "access": "dummy", "refresh": "dummy", "expires": 2**42}
        put(home / ".pi/agent/auth.json", {"anthropic": login})
        return {}

    def command(self, prompt="RUN:main"):
        return ["pi", "--model", "anthropic/claude-haiku-4-5", "-p", prompt]

    def fork_or_resume(self, session):
        return [*self.command(), "--fork", session]

    def resume(self, session, prompt):
        return [*self.command(prompt), "--session", session]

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

    def interactive(self):
        return ["pi", "--model", "anthropic/claude-haiku-4-5"]

    def give_up_quickly(self, home):
        merge_into(home / ".pi/agent/settings.json", {"retry": {"enabled": False}})
        return {}

    def throttle(self):
        return providers.anthropic_throttle()

    def limit(self, resets_at):
        return providers.opencode_go_limit(resets_at) if resets_at else providers.kimi_limit()


class OldestPi(Pi):
    binary = "pi-oldest/dist/bundle/cli.js"
