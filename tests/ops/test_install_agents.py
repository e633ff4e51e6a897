"""Which agents `install` and `uninstall` take."""

from tests.rig.home import put
from tests.rig.install import files, hydrad, settings, units


def test_each_agent_that_is_here_is_hooked_and_no_other(home):
    (home.path / ".codex").mkdir()
    put(home.path / "fake/copilot", "#!/bin/sh\necho 9.0.0").chmod(0o755)
    before = files(home)
    hydrad(home, "install", "--no-service")
    added = {str(path.relative_to(home.path)) for path in files(home).keys() - before.keys()}
    assert added == {".codex/hooks.json", ".copilot/hooks/hydrad.json"}
    hydrad(home, "uninstall")
    assert files(home) == before


def test_an_agent_can_be_picked_and_its_removal_leaves_the_rest(home):
    (home.path / ".copilot").mkdir()
    hydrad(home, "install", "--agent", "codex", "--agent", "claude-code")
    hydrad(home, "uninstall", "--agent", "codex")
    assert list(home.path.glob(".co[dp]*/*")) == []
    assert "hooks" in settings(home)
    assert (units(home) / "hydrad.service").exists()
    assert (
        "'codx' is not one of 'claude-code'" in home.run("hydrad", "install", "--agent=codx").stderr
    )


def test_a_client_that_is_too_old_is_left_out_with_a_warning(home):
    home.projects.mkdir(parents=True)
    put(home.path / "fake/codex", "#!/bin/sh\necho codex-cli 0.100.0").chmod(0o755)
    done = home.run("hydrad", "install", "--no-service")
    assert (done.returncode, (home.path / ".codex").exists()) == (0, False)
    assert "Codex 0.100.0" in done.stderr
    assert "hooks" in settings(home)
