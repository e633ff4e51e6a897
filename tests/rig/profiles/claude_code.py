from tests.rig.api import providers
from tests.rig.home import put
from tests.rig.profiles.profile import MARK, Profile, hooks, merge_into, questions


class ClaudeCode(Profile):
    agent, program, binary = "claude-code", "claude", "@anthropic-ai/claude-code-linux-*/claude"
    settings = (".claude/settings*",)
    window, compacts_at = 200_000, 167_000
    on_disk = ("step",)
    asks_for_summary, asks_aside = "create a detailed summary", "SUGGESTION MODE"
    greeting, busy = "manual mode on", "esc to interrupt"
    on_a_plan = {"ANTHROPIC_API_KEY": "", "CLAUDE_CODE_OAUTH_TOKEN": "dummy"}
    to_wait_out_limits = {"CLAUDE_CODE_RETRY_WATCHDOG": "1"}
    hides_why_a_turn_ended = True
    outage = providers.anthropic_outage()
    bad_key = providers.anthropic_bad_key()
    no_credit = providers.anthropic_no_credit()

    def configure(self, home, url):
        return {
            "ANTHROPIC_API_KEY": "dummy",
            "ANTHROPIC_BASE_URL": url,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_AUTOUPDATER": "1",
        }

    def command(self, prompt="RUN:main", *flags, model="claude-sonnet-4-6"):
        allowed = ["--allowedTools", "Bash", "Agent", "Workflow", "Write"]
        return ["claude", "-p", prompt, "--model", model, *flags, *allowed]

    def fork_or_resume(self, session):
        return self.command("RUN:main", "--resume", session, "--fork-session")

    def resume(self, session, prompt):
        return self.command(prompt, "--resume", session)

    def shell(self, command=MARK):
        return "Bash", {"command": command}

    def subagent(self, script, **input):
        return "Agent", {"description": script, "prompt": f"RUN:{script}", **input}

    def delegate(self, script):
        return [self.subagent(script, run_in_background=False)]

    def add_own_hook(self, home, command):
        merge_into(home / ".claude/settings.json", hooks("PreToolUse", command))

    def interactive(self):
        flags = "--permission-mode", "default", "--allowedTools", "Bash"
        return ["claude", "--model", "claude-sonnet-4-6", *flags]

    def skip_welcome(self, home, project):
        welcomed = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": ["dummy"]},
            "projects": {str(project): {"hasTrustDialogAccepted": True}},
        }
        put(home / ".claude.json", welcomed)

    def question(self, text, *choices):
        return "AskUserQuestion", questions(text, choices, multiSelect=False)

    def give_up_quickly(self, home):
        return {"CLAUDE_CODE_MAX_RETRIES": "0"}

    def throttle(self):
        return providers.anthropic_throttle()

    def limit(self, resets_at):
        return providers.claude_limit(resets_at)

    limit_to_wait_out = limit
