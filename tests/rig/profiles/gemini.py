from tests.rig.api import providers
from tests.rig.profiles.profile import MARK, Profile, hooks, merge_into, questions


class Gemini(Profile):
    agent, program, binary, node = "gemini", "gemini", ".bin/gemini", (20,)
    settings = ".gemini/settings*", ".gemini/extensions/**/*"
    window, compacts_at = 1_048_576, 524_288
    on_disk = ("step",)
    asks_for_summary = "(generate|evaluate|produce) the (updated )?<state_snapshot>"
    summary = "<state_snapshot>{}</state_snapshot>"
    greeting, busy = "Type your message", "esc to cancel"
    compact = "/compress"
    keeps_a_failed_prompt = False
    lacks = {"waiting_for_the_reset": "it gives up on any delay of more than five minutes"}
    outage = providers.google_outage()
    bad_key = providers.google_bad_key()
    no_credit = providers.google_no_credit()

    def configure(self, home, url):
        auth = {"security": {"auth": {"selectedType": "gemini-api-key"}}}
        merge_into(home / ".gemini/settings.json", auth)
        return {
            "GEMINI_API_KEY": "dummy",
            "GOOGLE_GEMINI_BASE_URL": url,
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
        }

    def command(self, prompt="RUN:main"):
        return ["gemini", "-m", "gemini-2.5-pro", "-y", "-p", prompt]

    def second_turn(self):
        return [*self.command(), "-r", "latest"]

    def fork_or_resume(self, session):
        return [*self.command(), f"--resume={session}"]

    def resume(self, session, prompt):
        return [*self.command(prompt), f"--resume={session}"]

    def shell(self, command=MARK):
        return "run_shell_command", {"command": command}

    def delegate(self, script):
        return [("invoke_agent", {"agent_name": "generalist", "prompt": f"RUN:{script}"})]

    def report_back(self):
        return [("complete_task", {"result": {"response": "done"}})]

    def add_own_hook(self, home, command):
        merge_into(home / ".gemini/settings.json", hooks("BeforeTool", command))

    def interactive(self):
        return ["gemini", "-m", "gemini-2.5-pro", "-y"]

    def leave_shell_mode(self, terminal):
        terminal.press("Escape")
        terminal.shows(without="shell mode enabled")

    def question(self, text, *choices):
        return "ask_user", questions(text, choices, type="choice")

    def give_up_quickly(self, home):
        merge_into(home / ".gemini/settings.json", {"general": {"maxAttempts": 1}})
        return {}

    def throttle(self):
        return providers.google_throttle()

    def limit(self, resets_at):
        return providers.google_limit(resets_at)

    def acknowledge_limit(self, terminal):
        terminal.shows("2. Stop")
        terminal.press_until("2", lambda: "2. Stop" not in terminal.screen())
