"""A run's id, whose prefix tells a hook whether to deny when the daemon is down."""

from collections.abc import Mapping
from typing import Any

from hydrad.budget.allowance import Allowance, limits_set_in
from hydrad.hook import ADVISED, BUDGETED, WATCHED, is_budgeted


def new_id(needs_hooks: bool, advise: bool, unique: bytes) -> str:
    """Return the id for a new run. `unique` is a few random bytes."""
    if needs_hooks:
        return BUDGETED + unique.hex()
    return (ADVISED if advise else WATCHED) + unique.hex()


def needs_hooks(limits: Mapping[str, Any], stop_at: str | None, parent: str | None = None) -> bool:
    """Tell whether a run, or its parent, has a limit that only an agent's hooks can enforce."""
    has_limit = Allowance(limits_set_in(limits)).needs_hooks
    return has_limit or stop_at is not None or is_budgeted(parent or "")
