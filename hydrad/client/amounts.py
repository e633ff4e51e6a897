"""The keywords that the clients take for limits and charges, so that a type checker knows them."""

from typing import TypedDict

Amount = float | str  # a number, or what a flag takes, such as "30m", "200k" or "$5"


class LimitAmounts(TypedDict, total=False):
    """Each limit, by the name of its flag. Three have a longer one too, which records use."""

    max_steps: Amount | None
    max_calls: Amount | None
    max_bytes: Amount | None
    max_depth: Amount | None
    max_cost: Amount | None
    max_tokens: Amount | None
    max_stall: Amount | None
    max_repeats: Amount | None
    max_quota: Amount | None
    timeout: Amount | None
    max_capability_calls: Amount | None
    max_value_bytes: Amount | None
    max_recursion_depth: Amount | None


class ChargeAmounts(TypedDict, total=False):
    steps: Amount
    calls: Amount
    bytes: Amount
    cost: Amount
    tokens: Amount
    capability_calls: Amount
    value_bytes: Amount
