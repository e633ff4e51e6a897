import json

from tests.rig.api import providers
from tests.rig.home import put
from tests.rig.profiles.profile import MARK, Profile, questions


class OpenCode(Profile):
    agent, program, binary = "opencode", "opencode", "opencode-linux-*64/bin/opencode"
    settings = (".config/opencode/plugins/*",)
    window, compacts_at, counts_output = 200_000, 168_000, True
    asks_for_summary = "anchored summary"
    greeting, busy = "Ask anything", "esc interrupt"
    hides_without_hooks = {"waiting_for_the_reset": "only a plugin hears of a retry"}
    outage = providers.anthropic_outage()
    bad_key = providers.anthropic_bad_key()
    no_credit = providers.anthropic_no_credit()

    def configure(self, home, url):
        return {
            "ANTHROPIC_API_KEY": "dummy",
            "ANTHROPIC_BASE_URL": f"{url}/v1",
            "OPENCODE_DISABLE_MODELS_FETCH": "1",
            "OPENCODE_DISABLE_AUTOUPDATE": "1",
            "npm_config_offline": "true",
        }

    def subscribe(self, home):
        login = {"type": "oauth", "access": "dummy", "refresh": "dummy", "expires": 2**42}
        put(home / ".local/share/opencode/auth.json", {"anthropic": login})
        return {}

    def command(self, prompt="RUN:main"):
        return ["opencode", "run", "-m", "anthropic/claude-haiku-4-5", prompt]

    def fork_or_resume(self, session):
        return [*self.command(), "--session", session, "--fork"]

    def resume(self, session, prompt):
        return [*self.command(prompt), "--session", session]

    def shell(self, command=MARK):
        return "bash", {"command": command, "description": "a step"}

    def delegate(self, script):
        task = {"description": script, "prompt": f"RUN:{script}", "subagent_type": "general"}
        return [("task", task)]

    def add_own_hook(self, home, command):
        put(
            home / ".config/opencode/plugins/own.js",
            'import { execSync } from "node:child_process";\n'
            "export const Own = async () => "
            f'({{ "tool.execute.before": async () => void execSync({json.dumps(command)}) }});\n',
        )

    def interactive(self):
        return ["opencode", "-m", "anthropic/claude-haiku-4-5"]

    def interrupt(self, terminal):
        terminal.press("Escape")
        terminal.shows("again to interrupt")
        terminal.press("Escape")
        terminal.shows(without="again to interrupt")

    def question(self, text, *choices):
        return "question", questions(text, choices)

    def throttle(self):
        return providers.anthropic_throttle()

    def limit(self, resets_at):
        return providers.anthropic_spend_limit(resets_at) if resets_at else providers.kimi_limit()

    def limit_to_wait_out(self, resets_at):
        return providers.opencode_go_limit(resets_at)
