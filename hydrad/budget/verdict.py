"""The answer to a hook, from all the budgets that apply to its session."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from hydrad.protocol.hooks import ALLOW, Action, HookKind, Verdict, refusal

AFTER_TOOLS = HookKind.STEP_ENDED, HookKind.TOOL_RETURNED  # where a client passes advice on


class BudgetState(NamedTuple):
    """What one budget or run contributes to a hook's answer: a refusal, or advice."""

    why_spent: str | None = None
    advice: Mapping[str, str] = {}  # facts for the model, each under a topic


class Answer(NamedTuple):
    """A verdict, and which advice it gives, so that the caller can avoid repeating that."""

    verdict: Verdict
    advised: Sequence[str] = ()  # the topics of the advice in it


def takes_advice(kind: HookKind) -> bool:
    return kind in AFTER_TOOLS


def answer(kind: HookKind, budgets: Sequence[BudgetState], advised: Collection[str]) -> Answer:
    """Refuse if any budget is spent, or else give the advice that the agent has not had yet.

    Advice is plain facts, each given once: words of command make agents give up early.
    """
    for budget in budgets:
        if budget.why_spent:
            return Answer(refusal(kind, budget.why_spent))
    news: dict[str, str] = {}
    for budget in budgets if takes_advice(kind) else ():
        for topic, fact in budget.advice.items():
            if topic not in advised:
                news.setdefault(topic, fact)
    if not news:
        return Answer(ALLOW)
    return Answer(Verdict(Action.ADVISE, f"hydrad: {' '.join(news.values())}"), list(news))
