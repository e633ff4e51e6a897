"""Each client's command line is split as that client splits it."""

import random
import shlex

import pytest

from hydrad.agents.claude_code.arguments import SYNTAX as CLAUDE
from hydrad.agents.codex.arguments import SYNTAX as CODEX
from hydrad.agents.copilot.arguments import SYNTAX as COPILOT
from hydrad.agents.gemini.launch import SYNTAX as GEMINI
from hydrad.agents.opencode.headless import SYNTAX as OPENCODE
from hydrad.agents.pi.arguments import SYNTAX as PI
from hydrad.agents.qwen.launch import SYNTAX as QWEN

# The syntax, a command line, its options as hydrad passes them on, and its operands.
CASES = [
    (CLAUDE, "-pcrold go", "-p -c -rold", "go"),
    (CLAUDE, "--tools -a b -p go", "--tools -a b -p", "go"),
    (CLAUDE, "--tools=a b", "--tools=a", "b"),
    (CLAUDE, "-r old go", "-r old", "go"),
    (CLAUDE, "-r -p go", "-r -p", "go"),
    (CLAUDE, "--model -- -p -- -c", "--model -- -p", "-c"),
    (CODEX, "-m=a -mb -c x=y exec -", "--model=a --model=b --config=x=y", "exec -"),
    (CODEX, "-i a b -- -m", "--image=a --image=b", "-m"),
    (CODEX, "--image=a b", "--image=a", "b"),
    (CODEX, "-m --json go", "--model --json", "go"),
    (COPILOT, "-p --help --allow-tool=a b", "-p --help --allow-tool=a b", ""),
    (GEMINI, "-ym m go", "-y --model=m", "go"),
    (GEMINI, "-e a b -- -s", "--extensions=a --extensions=b", "-s"),
    (OPENCODE, "run --pure false true -5", "--pure=false", "run true -5"),
    (QWEN, "--no-chatRecording --sessionId a go", "--chat-recording=false --session-id=a", "go"),
    (PI, "-xt a -p go", "--exclude-tools a --print", "go"),
    (PI, "--unknown a --other @file ---x", "--unknown a --other", "@file ---x"),
    (PI, "-n -x --unknown=a go", "--name -x --unknown=a", "go"),
]


@pytest.mark.parametrize(("syntax", "line", "options", "operands"), CASES)
def test_options_are_told_from_operands(syntax, line, options, operands):
    given = syntax.parse(shlex.split(line))
    assert (given.without(()), given.operands) == (options.split(), operands.split())


@pytest.mark.parametrize("syntax", [CLAUDE, CODEX, COPILOT, GEMINI, OPENCODE, PI, QWEN])
def test_options_that_are_passed_on_keep_their_meaning(syntax):
    words = sorted({word for _, line, *_ in CASES for word in line.split()})
    chance = random.Random(0)
    for _ in range(500):
        given = syntax.parse(chance.choices(words, k=chance.randrange(8)))
        again = syntax.parse(given.without(()))
        assert (list(again.pairs()), again.operands) == (list(given.pairs()), [])
