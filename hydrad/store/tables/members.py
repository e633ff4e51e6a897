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
    has_output: bool = False
    empty_steps: int = 0
    started_at: float = 0.0
    responses_at_start: int = 0
    step_ended_at: float = 0.0
    responses: int = 0
    late: int = 0
    has_paid: bool = False
    has_answered: bool = False
    unpaid_answers: int = 0
    advised: list[str] = []


class StoredMember(Struct, gc=False):
    run: str
    session: str
    state: MemberState


MEMBERS = Table("members", StoredMember, key=["run", "session"])
