from tests.rig.api import providers
from tests.rig.profiles.gemini import Gemini
from tests.rig.profiles.profile import MARK, Profile, hooks, merge_into, questions


class Qwen(Profile):
    agent, program, binary, node = "qwen", "qwen", ".bin/qwen", (22,)
    settings = ".qwen/settings*", ".qwen/extensions/*/**/*"
    window, compacts_at = 262_144, 222_822
    asks_for_summary, summary = Gemini.asks_for_summary, Gemini.summary
    greeting, busy = "Type your message", "esc to cancel"
    compact = "/compress"
    records_shell_escape = False
    asks_aside = r'SUGGESTION MODE|Managed memory has|^\[{"id":1,'  # the last picks memories
    outage = providers.openai_outage()
    bad_key = providers.openai_bad_key()
    no_credit = providers.openai_no_credit()

    def configure(self, home, url):
        auth = {"security": {"auth": {"selectedType": "openai"}}}
        merge_into(home / ".qwen/settings.json", auth | {"$version": 4})  # or the client adds it
        return {
            "OPENAI_API_KEY": "dummy",
            "OPENAI_BASE_URL": f"{url}/v1",
            "OPENAI_MODEL": "qwen3-coder-plus",
        }

    def command(self, prompt="RUN:main"):
        return ["qwen", prompt, "-y"]

    def fork_or_resume(self, session):
        return [*self.command(), f"--resume={session}", "--fork-session"]

    def resume(self, session, prompt):
        return [*self.command(prompt), f"--resume={session}"]

    def shell(self, command=MARK):
        return "run_shell_command", {"command": command}

    def delegate(self, script):
        task = {"description": script, "prompt": f"RUN:{script}", "run_in_background": False}
        return [("agent", task)]

    def add_own_hook(self, home, command):
        merge_into(home / ".qwen/settings.json", hooks("PreToolUse", command))

    def interactive(self):
        return ["qwen", "-y"]

    def skip_welcome(self, home, project):
        """Turn off a survey that opens at random, and takes typed digits for its answer."""
        merge_into(home / ".qwen/settings.json", {"ui": {"enableUserFeedback": False}})

    leave_shell_mode = Gemini.leave_shell_mode

    def question(self, text, *choices):
        return "ask_user_question", questions(text, choices, multiSelect=False)

    def give_up_quickly(self, home):
        retries = {"maxRetries": 0, "retryInitialDelayMs": 1, "retryMaxDelayMs": 1}
        merge_into(home / ".qwen/settings.json", {"model": {"generationConfig": retries}})
        return {}

    def throttle(self):
        return providers.alibaba_throttle()

    def limit(self, resets_at):
        return providers.alibaba_limit(resets_at)

    def limit_to_wait_out(self, resets_at):
        return providers.opencode_go_limit(resets_at)


class OldestQwen(Qwen):
    binary = "qwen-oldest/cli-entry.js"
    window, compacts_at = 1_000_000, 850_000
    on_disk = ("step", "summary", "aside")
