from tests.rig.api import providers
from tests.rig.profiles.profile import MARK, Profile, hooks, merge_into


class Copilot(Profile):
    agent, program, binary = "copilot", "copilot", "@github/copilot-linux-*/copilot"
    settings = ".copilot/settings.json", ".copilot/hooks/*"
    window, compacts_at, counts_output = 168_000, 134_400, True
    asks_for_summary = "create a detailed summary"
    greeting, busy = "/ commands", "Working"
    lacks = {"waiting_for_the_reset": "a long `retry-after` ends its turn at once"}
    outage = providers.openai_outage()
    bad_key = providers.openai_bad_key()
    no_credit = providers.openai_no_credit()

    def configure(self, home, url):
        return {
            "COPILOT_OFFLINE": "true",
            "COPILOT_PROVIDER_BASE_URL": f"{url}/v1",
            "COPILOT_PROVIDER_API_KEY": "dummy",
            "COPILOT_MODEL": "claude-sonnet-4.5",
        }

    def command(self, prompt="RUN:main"):
        return ["copilot", "-p", prompt, "--yolo"]

    def fork_or_resume(self, session):
        return [*self.command(), f"--resume={session}"]

    def resume(self, session, prompt):
        return [*self.command(prompt), f"--resume={session}"]

    def shell(self, command=MARK):
        return "bash", {"command": command, "description": "a step"}

    def delegate(self, script):
        task = {"name": script, "description": script, "prompt": f"RUN:{script}"}
        return [("task", {**task, "agent_type": "general-purpose", "mode": "sync"})]

    def add_own_hook(self, home, command):
        merge_into(home / ".copilot/hooks/own.json", {"version": 1, **hooks("PreToolUse", command)})

    def interactive(self):
        return ["copilot", "--yolo"]

    def skip_welcome(self, home, project):
        merge_into(home / ".copilot/config.json", {"trustedFolders": [str(project)]})

    def interrupt(self, terminal):
        terminal.press("Escape")
        terminal.shows("again")
        terminal.press("Escape")

    def question(self, text, *choices):
        form = {"properties": {"way": {"type": "string", "enum": choices}}}
        return "ask_user", {"message": text, "requestedSchema": form}

    def throttle(self):
        return providers.github_throttle()

    def limit(self, resets_at):
        return providers.github_limit(resets_at)
