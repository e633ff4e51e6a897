"""OpenCode's windows, from its settings and its copy of models.dev, until our plugin tells them."""

from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from hydrad.agents.interface.sizing import Situation, WindowRules, count_at
from hydrad.agents.opencode import catalogue
from hydrad.agents.opencode.catalogue import Limit, Listing
from hydrad.agents.shared.fallback_window import likely_window
from hydrad.protocol.bounds import Count
from hydrad.sessions.clues import Size, Trigger

LONGEST_REPLY = 32_000
RESERVED = 20_000  # below a model's limit on input

# OpenCode calls the provider `openai` both with an API key and on a ChatGPT plan. The reader puts
# this name in its place for a plan, on which OpenCode gives some models a smaller window.
CHATGPT_PLAN = "openai+plan"
_SMALLER_ON_PLAN = f"{CHATGPT_PLAN}/gpt-5.5", f"{CHATGPT_PLAN}/gpt-5.6"
_LIMIT_ON_PLAN = Limit(400_000, 272_000, 128_000)


class Compaction(Struct, frozen=True):
    auto: bool | None = None
    reserved: Count | None = None


class Limits(WindowRules):
    names_provider = True

    def split_name(self, spelling: str) -> tuple[str, str]:
        return super().split_name(self.model_key(spelling))

    def model_key(self, model: str) -> str:
        """Return the id as the plugin spells it, so that what the plugin tells applies."""
        return model.replace(f"{CHATGPT_PLAN}/", "openai/")

    def expect(self, situation: Situation) -> Size:
        asked, listed, files = situation.named.spelling, situation.listed, situation.files
        model, fetched = self.model_key(asked), catalogue.fetched_models(files)
        limit = fetched.get(model, Listing()).limit
        if asked.startswith(_SMALLER_ON_PLAN):
            limit = _LIMIT_ON_PLAN
        is_declared, chosen = False, dict[str, Any]()
        for layer in catalogue.user_settings(files, situation.home, situation.session.cwd):
            chosen |= layer.compaction
            if own := layer.models.get(model):
                limit, is_declared = own.limit or limit, True
        if limit is None and is_declared and (fetched or listed.source == "assumed"):
            return listed  # a model of the user's own, with no limits, is never compacted
        compaction = Compaction(chosen.get("auto") is not False, count_at(chosen, "reserved"))
        return replace(
            Size("expected", limit.context) if limit else likely_window(model, listed),
            trigger=trigger_of(limit or Limit(), compaction),
        )


def trigger_of(limit: Limit, compaction: Compaction, reply: int | None = None) -> Trigger | None:
    """Return where OpenCode compacts. `reply` is the longest that it asks for, if that is known."""
    if compaction.auto is False:
        return None
    reply = reply or min(limit.output or LONGEST_REPLY, LONGEST_REPLY)
    if not limit.input:
        return Trigger(reserve=reply)
    reserved = min(RESERVED, reply) if compaction.reserved is None else compaction.reserved
    return Trigger(limit=max(limit.input - reserved, 1))
