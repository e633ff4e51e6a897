"""The agents of the open runs."""

from msgspec import Struct

from hydrad.store.table import Table


class MemberState(Struct, gc=False, omit_defaults=True):
    client: tuple[int, int] | None = None
    level: int = 0
    depth: int = 0
    stands_in: bool = False
    hooked_at: float = 0.0
    steps: int = 0
    in_step: bool = False
    running_tools: int = 0
    spawning: int = 0
    counted: list[tuple[str, dict[str, str]]] = []
    compared: tuple[int, int, int] | None = None
    steps_before: int = 0
    has_paid: bool = False
    has_new_tokens: bool = False
    free_responses: int = 0
    advised: list[str] = []


class StoredMember(Struct, gc=False):
    run: str
    session: str
    state: MemberState


MEMBERS = Table("members", StoredMember, key=["run", "session"])
