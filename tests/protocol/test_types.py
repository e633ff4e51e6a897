"""The typed records, as a user's type checker sees them."""

import re
from typing import get_args

from hydrad.budget.limits import LIMITS
from hydrad.context import Mode
from hydrad.protocol.records import Charges, Counters, LimitName, ModeName, RunLimits
from hydrad.system.health import Code
from tests.rig.home import ROOT, put

PROGRAM = """\
from hydrad.client import Client, ModeEvent, ModeName

def level(e: ModeEvent) -> int:
    return e["pct"]

for e in Client().subscribe():
    if e["type"] == "mode":
        print(level(e), e["from"], e["to"] == "critical")
        print(e["too"])  # wrong
        print(e["to"] == "critcal")  # wrong
mode: ModeName = "critcal"  # wrong
Client().run_start(max_step=3)  # wrong
"""


def test_mypy_catches_a_misspelt_field_or_mode(home):
    program = put(home.path / "user.py", PROGRAM)
    flags = "--strict", "--follow-imports=silent", "--no-site-packages", "--ignore-missing-imports"
    done = home.run("mypy", *flags, program, env={"MYPYPATH": str(ROOT)})
    found = {int(line) for line in re.findall(r"^user.py:(\d+): error", done.stdout, re.M)}
    wrong = {n for n, line in enumerate(PROGRAM.splitlines(), 1) if line.endswith("# wrong")}
    assert found == wrong, done.stdout + done.stderr
    assert (ROOT / "hydrad/py.typed").exists()


def test_the_table_of_limits_agrees_with_the_records():
    assert {limit.name for limit in LIMITS} == set(get_args(LimitName))
    assert {limit.field for limit in LIMITS} == set(RunLimits.__annotations__)
    assert {limit.counter for limit in LIMITS} == set(Counters.__annotations__)
    assert set(Charges.__annotations__) <= set(Counters.__annotations__)


def test_the_modes_agree_with_their_names():
    assert tuple(map(str, Mode)) == get_args(ModeName)


def test_every_health_code_is_documented():
    page = (ROOT / "docs/reference/protocol.md").read_text()
    assert [code for code in get_args(Code) if f"`{code}`" not in page] == []
