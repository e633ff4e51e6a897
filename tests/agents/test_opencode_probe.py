"""The check that OpenCode loads hydrad's plugin."""

from types import SimpleNamespace

import pytest

from hydrad.agents.opencode.launch import _prove_it_loads
from hydrad.errors import CannotGovern


def test_one_silent_start_is_no_proof_that_the_plugin_fails_but_three_are():
    answers = iter([None, {"hydrad": "run"}, None, None, None])
    host = SimpleNamespace(environ={}, ask=lambda *_: next(answers))
    _prove_it_loads("opencode", {}, host)
    with pytest.raises(CannotGovern, match="did not load"):
        _prove_it_loads("opencode", {}, host)
