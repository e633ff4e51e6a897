"""What Claude Code's responses cost: each one once, and none that a fork copied."""

from collections.abc import Sequence
from zlib import crc32

from msgspec import Struct

from hydrad.agents.claude_code import side_files
from hydrad.agents.claude_code.rows import Message, Row, RowUsage
from hydrad.agents.interface.seen import SeenIds
from hydrad.sessions.observations import Copied, Observation, Spent, Stated
from hydrad.spend.rates import Product, Usage
from hydrad.system.structs import fast_assignment
from hydrad.system.times import to_text

OPEN_RESPONSES = 16  # in old main files, the rows of parallel subagents alternate
MOST_MODELS = 32  # in one total

_PROVIDERS = {"msg_bdrk_": "amazon-bedrock", "msg_vrtx_": "google-vertex"}  # by a response's id
# Anthropic's `priority` tier is reserved capacity at the usual rates, and is not its fast mode.
_DISCOUNTED_TIERS = "batch", "flex"


@fast_assignment
class Spending(Struct, gc=False):
    # For each of the latest responses, by the digest of its name: what its key adds to that name,
    # and its output so far, as a later row may have more. None if it is not this session's.
    responses: dict[int, tuple[str, int] | None] = {}
    latest: tuple[str | None, str | None, int, int | None] | None = None  # that was charged
    opened_at: str | None = None  # when its first prompt was queued; older rows are a fork's copies
    forked_agent: bool = False  # its next response is its parent's, once more
    parent_file: str | None = None  # of a side call's file, which repeats the rows of this one

    def note_file(self, path: str) -> None:
        """Prepare to skip the rows that a side call's file has copied.

        Its last prompt rules most of them out at once, and is all that is known if the parent's
        file is gone. The parent's file settles the rest, as the copy may be only half written.
        """
        if side_files.is_side_file(path):
            self.opened_at = side_files.last_prompt_time(path)
            self.parent_file = side_files.parent_file(path)

    def note_queued_prompt(self, time: str | None) -> None:
        """Take the time of the first queued prompt as the start of the session's own rows."""
        if self.opened_at is None:
            self.opened_at = time

    def note_forked_agent(self) -> None:
        """Prepare to skip the next response, which a forked subagent copies from its parent."""
        self.forked_agent = True

    def read(self, row: Row, message: Message, used: int, seen: SeenIds) -> list[Observation]:
        """Return what a new row with token counts adds to the session's spend."""
        time, told = row.timestamp or "", message.usage or RowUsage()
        if (facts := (message.id, row.request_id, used, told.output_tokens or 0)) == self.latest:
            return []  # another block of the same response, as every second row is
        name = f"{message.id} {row.request_id} {used}"  # some gateways give all responses one id
        digest = used << 32 | crc32(name.encode())  # a clash needs the same size and checksum
        if digest not in self.responses:
            if self.is_copy(row):
                return [copied(row)]
            if len(self.responses) == OPEN_RESPONSES:
                del self.responses[next(iter(self.responses))]
            is_repeat = self.forked_agent or not seen.add(name)
            if is_repeat or (self.parent_file and side_files.has_row(self.parent_file, row.uuid)):
                self.forked_agent, self.responses[digest] = False, None
                return []
            self.opened_at, suffix = "", "" if row.request_id else f" {time}"
        elif (earlier := self.responses[digest]) and (told.output_tokens or 0) > earlier[1]:
            suffix = earlier[0]
        else:
            return []
        key, usage = name + suffix, _usage(told)
        self.responses[digest], self.latest = (suffix, usage.output), facts
        found = _advisors(time, key, told.iterations) if told.iterations else []
        found.append(Spent(time, key, _product(row, message, told), usage))
        return found

    def is_copy(self, row: Row) -> bool:
        is_older = "" < (row.timestamp or "") < (self.opened_at or "")
        return (
            is_older
            or bool(row.forked_from)
            or row.request_session_id not in (None, row.session_id)
        )


def _product(row: Row, message: Message, told: RowUsage) -> Product:
    """Return what a response was bought as. The client prices it by the model that it asked for.

    On a cloud provider that is the provider's own id, such as `us.anthropic.claude-…`, while the
    answer has Anthropic's name for the model.
    """
    asked, answered = row.requested_model, message.model or ""
    tier = told.service_tier if told.service_tier in _DISCOUNTED_TIERS else "standard"
    return Product(
        asked or answered,
        _PROVIDERS.get((message.id or "")[:9], ""),
        "fast" if told.speed == "fast" else tier,
        "us" if told.inference_geo == "us" else "",
        answered if asked and asked != answered else "",
    )


def copied(row: Row) -> Copied:
    return Copied(row.timestamp or "", row.request_session_id or "")


def stated_total(row: Row) -> Sequence[Observation]:
    """From a `cost-state` row, which the client writes when it leaves a session."""
    if row.total_cost_usd is None or row.start_time is None:
        return ()
    began, models = to_text(row.start_time / 1000), tuple(row.model_usage or ())
    if row.has_unknown_model_cost or len(models) > MOST_MODELS:
        models = ("",)
    return (Stated(row.total_cost_usd, began, row.total_duration / 1000, models=models),)


def _advisors(time: str, key: str, calls: list[RowUsage]) -> list[Observation]:
    """Return the calls to another model that were made inside the response `key`."""
    found: list[Observation] = []
    for call in calls:
        if call.type == "advisor_message":
            own_key = f"{key} advisor {len(found)}"
            found.append(Spent(time, own_key, Product(call.model or ""), _usage(call)))
    return found


def _usage(told: RowUsage) -> Usage:
    written = told.cache_creation_input_tokens or 0
    for_an_hour = (told.cache_creation and told.cache_creation.ephemeral_1h_input_tokens) or 0
    searches = told.server_tool_use and told.server_tool_use.web_search_requests
    return Usage(
        told.input_tokens or 0,
        written,
        told.cache_read_input_tokens or 0,
        told.output_tokens or 0,
        for_an_hour if for_an_hour < written else written,
        searches or 0,
    )
