import base64
import json
import re
import time

from hydrad.system.times import to_text
from tests.rig.api import providers
from tests.rig.home import put
from tests.rig.profiles.profile import MARK, Profile, hooks, merge_into, questions


class Codex(Profile):
    agent, program, binary = "codex", "codex", "@openai/codex-linux-*/vendor/*/bin/codex"
    settings = ".codex/*.toml", ".codex/hooks*"
    window, compacts_at, counts_output = 258_400, 244_800, True
    asks_for_summary = "CHECKPOINT COMPACTION"
    greeting, busy = "for shortcuts", "esc to interrupt"
    lacks = {"waiting_for_the_reset": "a limit ends its turn, and no setting makes it wait"}
    outage = providers.openai_outage()
    bad_key = providers.openai_bad_key()
    no_credit = providers.openai_no_credit()

    def configure(self, home, url):
        put(
            home / ".codex/config.toml",
            f'model_provider = "mock"\n[model_providers.mock]\nname = "mock"\n'
            f'base_url = "{url}/v1"\nenv_key = "MOCK_API_KEY"\nwire_api = "responses"\n',
        )
        return {"MOCK_API_KEY": "dummy"}

    def subscribe(self, home):
        config = home / ".codex/config.toml"
        text = config.read_text().replace('env_key = "MOCK_API_KEY"', "requires_openai_auth = true")
        url = re.search(r'base_url = "(.*)/v1"', text)[1]
        put(config, f'chatgpt_base_url = "{url}"\n{text}')
        claims = {"https://api.openai.com/auth": {"chatgpt_plan_type": "plus"}, "exp": 2**32}
        token = f"e30.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().strip('=')}.x"
        tokens = {"id_token": token, "access_token": token, "refresh_token": "dummy"}
        saved = {"auth_mode": "chatgpt", "tokens": tokens, "last_refresh": to_text(time.time())}
        put(home / ".codex/auth.json", saved)
        return {}

    def command(self, prompt="RUN:main"):
        anywhere = "--skip-git-repo-check", "-s", "danger-full-access"
        return ["codex", "exec", *anywhere, "--dangerously-bypass-hook-trust", prompt]

    def fork_or_resume(self, session):
        return [*self.command()[:-1], "fork", session, "RUN:main"]

    def resume(self, session, prompt):
        return [*self.command()[:-1], "resume", session, prompt]

    def shell(self, command=MARK):
        return "exec_command", {"cmd": command, "login": False}

    def delegate(self, script):
        spawn = "collaboration.spawn_agent", {"message": f"RUN:{script}", "task_name": script}
        return [spawn, ("collaboration.wait_agent", {})]

    def add_own_hook(self, home, command):
        merge_into(home / ".codex/hooks.json", hooks("PreToolUse", command))

    def interactive(self):
        allowed = "-a", "never", "-s", "danger-full-access", "--dangerously-bypass-hook-trust"
        return ["codex", *allowed, "--enable", "default_mode_request_user_input"]

    def question(self, text, *choices):
        return "request_user_input", questions(text, choices, id="way")

    def poll(self, command):
        """Use code mode, which is all that its newer models have."""
        arguments = json.dumps(self.shell(command)[1])
        return "exec", f"text((await tools.exec_command({arguments})).output)"

    def give_up_quickly(self, home):
        config = home / ".codex/config.toml"
        retries = "request_max_retries = 0\nstream_max_retries = 0\n"
        features = "[features]\nunbounded_connection_retries = false\n"
        put(config, config.read_text() + retries + features)
        return {}

    def throttle(self):
        return providers.openai_throttle()

    def limit(self, resets_at):
        return providers.chatgpt_limit(resets_at)
