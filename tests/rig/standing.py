"""A daily budget, and the work that spends it."""

from tests.rig.api import Step
from tests.rig.clients import MARK
from tests.rig.home import put

STEP = 20_000  # tokens, roughly
CAP = 47_000  # the second step brings a warning, and the third spends it
STEPS_TO_SPEND = 3
EXTEND = "hydrad extend --budget daily"


def install(sandbox, cap=CAP):
    home = sandbox.home
    put(home.settings, {"budgets": [{"name": "daily", "per": "day", "max_tokens": cap}]})
    home.serve()
    sandbox.run("hydrad", "install", "--no-service", check=True)


def extend(home, tokens=10**6):
    home.client.budget_extend("daily", max_tokens=tokens)


def endless(profile, most=12):
    """Yield more steps than any budget here pays for. They differ, as some clients end a loop."""
    for step in range(most):
        yield Step([profile.shell(f"{MARK} # {step}")], STEP + step)


def main_session(home):
    return next(event["session"] for event in home.events("mode") if not event["parent"])
