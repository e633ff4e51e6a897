"""`install` and `uninstall`: the systemd units."""

import shutil

import pytest

from hydrad.agents.claude_code.hooks import EVENTS
from tests.rig.clients import program
from tests.rig.home import BIN, eventually, put
from tests.rig.install import HOOK, OWN, calls, files, hydrad, settings, status_line, units


def test_install_starts_the_service_and_changes_nothing_the_second_time(home):
    said = hydrad(home, "install", env={"XDG_RUNTIME_DIR": str(home.path)})
    assert f"create  {home.claude_settings}" in said
    assert "loginctl enable-linger" in said
    assert calls(home) == ["daemon-reload", "enable --now hydrad.socket hydrad.service"]
    assert f"\nExecStart={BIN}/hydrad serve\n" in (units(home) / "hydrad.service").read_text()
    assert "ListenStream=%t/hydrad.sock" in (units(home) / "hydrad.socket").read_text()
    assert list(settings(home)["hooks"]) == list(EVENTS)
    assert "onFailure" not in home.claude_settings.read_text()
    before = files(home)
    assert (
        hydrad(home, "install", env={"XDG_RUNTIME_DIR": str(home.path)}) == "Nothing to change.\n"
    )
    assert files(home) == before


def test_an_install_that_changes_the_units_restarts_all_that_run(home):
    hydrad(home, "install")
    (home.path / "calls").unlink()
    hydrad(home, "install", env={"HYDRAD_SOCKET": f"{home.path}/other.sock"})
    assert calls(home) == [
        "stop hydrad.socket hydrad.service",
        "daemon-reload",
        "enable --now hydrad.socket hydrad.service",
        "try-restart hydrad-feed@*.service hydrad-forward.service hydrad-metrics.service "
        "hydrad-notify.service",
    ]


def test_units_carry_the_environment_and_satisfy_systemd(home):
    hydrad(home, "install")
    odd, socket = f'{home.path}/a "b" 100%', f"{home.path}/my 5%.sock"
    moved = {"QWEN_RUNTIME_DIR": "/q", "OPENCODE_DB": "other.db", "XDG_DATA_HOME": "/d"}
    homes = {"CODEX_HOME": odd, "HYDRA_HOME": "~/h", **moved}
    hydrad(home, "install", env={**homes, "HYDRAD_SOCKET": socket})
    service = (units(home) / "hydrad.service").read_text()
    assert f'Environment="CODEX_HOME={home.path}/a \\"b\\" 100%%"\n' in service
    assert all(f"Environment={name}={value}\n" in service for name, value in moved.items())
    assert f"Environment=HYDRA_HOME={home.path}/h\n" in service
    assert f"ListenStream={home.path}/my 5%%.sock\n" in (units(home) / "hydrad.socket").read_text()
    verify = program("systemd-analyze"), "--user", "verify", "--recursive-errors=no"
    done = home.run(*verify, *units(home).iterdir(), env={"XDG_RUNTIME_DIR": str(home.path)})
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("folder", ["my tools 100%", "it's $HOME"])
def test_an_installation_in_an_awkward_place_replaces_the_old_one(daemon, folder):
    put(daemon.claude_settings, OWN)
    hydrad(daemon, "install")
    place = daemon.path / folder
    put(place / "lib/hydrad-9.dist-info/METADATA", "Name: hydrad\nVersion: 9\n")
    put(place / "lib/hydrad-9.dist-info/RECORD", "../hydrad,,\n../hydrad-hook,,\n")
    for name in "hydrad", "hydrad-hook":
        shutil.copy(BIN / name, place)
    hydrad(daemon, "install", env={"PYTHONPATH": f"{place}/lib"})
    assert str(BIN) not in daemon.claude_settings.read_text()
    assert [g["hooks"][0]["command"] for g in settings(daemon)["hooks"]["Stop"]] == [
        f"{place}/hydrad-hook"
    ]
    eventually(lambda: status_line(daemon) and daemon.session("s"))
    verify = program("systemd-analyze"), "verify", "--recursive-errors=no"
    assert daemon.run(*verify, units(daemon) / "hydrad.service").returncode == 0
    hydrad(daemon, "uninstall")
    assert settings(daemon) == OWN


@pytest.mark.parametrize("managers", [".config", "its own"])
def test_units_go_where_the_manager_looks_and_name_the_shells_config(home, managers):
    env = {"XDG_CONFIG_HOME": f"{home.path}/shell", "MANAGERS_CONFIG": managers}
    hydrad(home, "install", env=env)
    unit = home.path / managers / "systemd/user/hydrad-forward.service"
    assert f"EnvironmentFile={home.path}/shell/hydrad/forward.env\n" in unit.read_text()
    hydrad(home, "uninstall", env=env)
    assert not list(unit.parent.iterdir())


def test_broken_settings_do_not_keep_the_units(home):
    hydrad(home, "install")
    put(home.claude_settings, "{")
    done = home.run("hydrad", "uninstall")
    assert (done.returncode, "not valid JSON" in done.stderr) == (1, True)
    assert not list(units(home).iterdir())


@pytest.mark.parametrize("case", ["no systemctl", "no bus", "--no-service"])
def test_without_systemd_it_does_the_rest(home, case):
    put(home.path / ("no-bus" if case == "no bus" else "unrelated"), "")
    env = {"PATH": str(BIN)} if case == "no systemctl" else {}
    assert "hydrad serve" in hydrad(home, "install", *[case] * case.startswith("-"), env=env)
    assert settings(home)["statusLine"]["command"] == f"{HOOK} statusline"
    assert not units(home).exists()


def test_a_daemon_started_by_hand_keeps_its_socket(daemon):
    assert "started by hand" in hydrad(daemon, "install")
    assert calls(daemon)[-1] == "enable hydrad.socket hydrad.service"


def test_install_again_starts_notify_once_the_daemon_by_hand_has_gone(daemon):
    put(daemon.settings, "notify: [desktop]")
    assert "run `hydrad install` again" in hydrad(daemon, "install")
    assert calls(daemon)[-1] == "enable hydrad-notify.service"
    daemon.stop()
    (daemon.path / "active").unlink()  # the fake takes every `enable` for a start
    hydrad(daemon, "install")
    assert calls(daemon)[-1] == "enable --now hydrad-notify.service"


def test_with_no_service_it_says_how_to_start_notify(home):
    put(home.settings, "notify: [desktop]")
    assert "`hydrad notify &`" in hydrad(home, "install", "--no-service")


def test_a_service_that_fails_to_start_is_an_error(home):
    put(home.path / "broken", "")
    done = home.run("hydrad", "install")
    assert done.returncode == 1
    assert "Job failed. See `journalctl" in done.stderr


def test_install_enables_notify_only_while_it_is_set_and_good(home):
    put(home.settings, "notify: [{to: desktop}]")
    hydrad(home, "install")
    assert calls(home)[-1] == "enable --now hydrad-notify.service"
    assert f"{BIN}/hydrad notify\n" in (units(home) / "hydrad-notify.service").read_text()
    (wants := units(home) / "default.target.wants").mkdir()
    (wants / "hydrad-notify.service").symlink_to("../hydrad-notify.service")
    put(home.settings, "notify: [{to: desk}]")
    assert "`hydrad notify` is not started" in home.run("hydrad", "install").stderr
    home.settings.unlink()
    hydrad(home, "install")
    assert calls(home)[-1] == "disable --now hydrad-notify.service"
