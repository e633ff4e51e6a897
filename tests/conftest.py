import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import closing

import pytest
from hypothesis import HealthCheck, settings

from tests.rig.clients import Sandbox
from tests.rig.home import Home
from tests.rig.isolation import enter_own_pid_namespace

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--situation", action="append", help="play only this row of test_situations")


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    enter_own_pid_namespace(config.pluginmanager.getplugin("capturemanager").stop_global_capturing)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if any(name.startswith("real_") for name in item.fixturenames):
            item.add_marker("real")


@pytest.fixture(scope="session")
def looked_up_prices(tmp_path_factory):
    """A cache as a user has it after the first day, so that no daemon loads the catalogue."""
    folder = tmp_path_factory.mktemp("cache")
    env = {"HOME": str(folder), "XDG_CACHE_HOME": str(folder)}
    subprocess.run([sys.executable, "-m", "hydrad.prices.catalogue"], env=env, check=True)
    return str(folder)


@pytest.fixture(autouse=True)
def home(monkeypatch, looked_up_prices):
    """No test, in this process or another, can see the agent files of whoever runs it."""
    path = tempfile.mkdtemp(prefix="hd")  # short: a socket's path has 107 bytes
    for name in list(os.environ):
        ours = name.startswith(("XDG_", "CLAUDE", "CODEX", "HYDRA", "ANTHROPIC", "NATS"))
        if ours and name != "HYDRAD_TEST_EVERYTHING":
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", path)
    with closing(Home(path)) as scratch:
        scratch.env["XDG_CACHE_HOME"] = looked_up_prices
        yield scratch
    diagnostics = scratch.diagnostics()
    shutil.rmtree(path, ignore_errors=True)
    assert "Traceback" not in diagnostics, diagnostics


@pytest.fixture
def daemon(home):
    """The home, with a daemon running in it."""
    home.projects.mkdir(parents=True)
    home.serve()
    return home


@pytest.fixture
def real_claude(home):
    with closing(Sandbox(home, "claude-code")) as sandbox:
        yield sandbox


@pytest.fixture
def real_codex(home):
    with closing(Sandbox(home, "codex")) as sandbox:
        yield sandbox
