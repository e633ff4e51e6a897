"""OpenCode's hooks, as `plugin.js` passes them on."""

from typing import Annotated, ClassVar

from msgspec import Meta, Struct, field
from msgspec.json import Decoder

from hydrad.agents.interface.hooking import digest
from hydrad.agents.opencode.catalogue import Limit
from hydrad.agents.opencode.errors import Retry
from hydrad.agents.opencode.events import ASKING_TOOL
from hydrad.agents.opencode.layout import IN_MEMORY, database_path
from hydrad.agents.opencode.window import Compaction, trigger_of
from hydrad.agents.shared.plugins import PluginDialect
from hydrad.protocol.bounds import Count, Id, Name, PathText
from hydrad.protocol.hooks import HookEvent, HookKind, Identity, Sighting
from hydrad.system import jsonl

_SPAWNING_TOOL = "task"


class Payload(Struct):
    event: Name
    lineage: Annotated[list[Id], Meta(min_length=1)]  # the session, its parent, and so on
    place: dict[str, PathText] = {}  # the variables that say where its database is
    cwd: PathText | None = None
    tool: str = ""
    call: str = ""
    answered: bool = False
    retry: Retry | None = None
    # Of a request to the model:
    agent: str = ""
    model: Name | None = None
    limit: Limit = field(default_factory=Limit)
    reply: Count | None = None
    compaction: Compaction = field(default_factory=Compaction)

    def sighting(self) -> Sighting:
        if self.agent in ("title", "compaction"):  # these may have a model of their own
            return Sighting()
        size, trigger = self.limit.context, trigger_of(self.limit, self.compaction, self.reply)
        point = trigger.point(size) if trigger else None
        return Sighting(asked=self.model, window=size or None, compacts_at=point)


_PAYLOAD = Decoder(Payload)


class Hooks(PluginDialect):
    hook_kinds: ClassVar[dict[str, HookKind]] = {
        "start": HookKind.STARTED,  # our own: this process has not told of the session before
        "chat.message": HookKind.SUBMITTED,
        "chat.params": HookKind.PROMPTED,
        "tool.execute.before": HookKind.TOOL_REQUESTED,
        "tool.execute.after": HookKind.TOOL_RETURNED,
        "permission.asked": HookKind.PERMISSION_REQUESTED,
        "permission.replied": HookKind.PERMISSION_ANSWERED,
        "session.idle": HookKind.TURN_ENDED,
        "dispose": HookKind.EXITED,
    }
    reports_steps = False  # a tool that throws fires no hook; each step is on disk before the next

    def read(self, payload: bytes, statusline: bool) -> HookEvent:
        told = jsonl.decode(_PAYLOAD, payload)
        session, *above = told.lineage
        kind = self.hook_kinds.get(told.event, HookKind.OTHER)
        # A title is asked for on the side, and a subagent's task is no prompt of the person's.
        if told.agent == "title" or (kind is HookKind.SUBMITTED and above):
            kind = HookKind.OTHER
        elif kind is HookKind.TURN_ENDED and above:
            kind = HookKind.EXITED
        is_request = kind is HookKind.TOOL_REQUESTED
        path = database_path(told.place)
        limit = told.retry if told.retry and told.retry.is_for_a_limit else None
        return HookEvent(
            kind,
            Identity(session, above[-1] if above else None),
            None if path.name == IN_MEMORY else str(path),
            told.cwd,
            len(above),
            told.sighting(),
            (told.call,) if is_request else (),
            digest(text.encode() for text in (told.event, told.call, told.tool)),
            spawns=is_request and told.tool == _SPAWNING_TOOL,
            asks=is_request and told.tool == ASKING_TOOL,
            answered=told.answered,
            is_mid_turn=kind is HookKind.PROMPTED,
            wraps_up=told.agent == "compaction",
            error="usage_limit" if limit else None,
            resets_at=limit.resets_at if limit else None,
        )
