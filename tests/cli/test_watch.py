"""`watch`: its filters, and the commands that it runs."""

import json

import psutil
import pytest

from tests.rig.commands import Running
from tests.rig.home import eventually
from tests.rig.transcripts import SONNET


def watch(home, *options, **more):
    watcher = Running(home, "hydrad", "watch", *options, **more)
    watcher.says("watching")
    return watcher


def record(home, session, pct, **fields):
    home.client.request("record", session=session, model=SONNET, used=pct * 2000, **fields)


def is_gone(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_command_gets_the_event_as_data_and_never_as_code(daemon):
    name = "$(touch pwned); `touch pwned` '\" {}"
    show = 'cat; printf "%s|" "$HYDRAD_SESSION" "$HYDRAD_FROM" $HYDRAD_TO $HYDRAD_PCT; echo'
    watcher = watch(daemon, "--exec", show)
    record(daemon, name, 66)
    event, variables = watcher.lines(2)
    assert json.loads(event) == daemon.events()[0]
    assert variables == f"{name}||caution|66|"
    assert not (daemon.path / "pwned").exists()


def test_a_command_does_not_join_the_run_that_it_hears_of(daemon):
    watcher = watch(daemon, "--exec", 'echo "$HYDRAD_RUN_ID ${HYDRAD_RUN-unset}"')
    run = daemon.client.run_start()["run"]
    assert watcher.lines(1) == [f"{run} unset"]


def test_mode_is_a_threshold_and_type_adds_to_it(daemon):
    alone = watch(daemon, "--json", "--mode", "warning")
    both = watch(daemon, "--json", "--mode", "warning", "--type", "mode", "--type", "run_started")
    daemon.client.run_start()
    for pct in 20, 66, 71, 90:
        record(daemon, str(pct), pct)
    assert [json.loads(line)["to"] for line in alone.lines(2)] == ["warning", "emergency"]
    assert [json.loads(line).get("pct") for line in both.lines(3)] == [None, 71, 90]


def test_run_and_cwd_filters(daemon):
    run = daemon.client.run_start()["run"]
    by_run, by_folder = watch(daemon, "--run", run), watch(daemon, "--cwd", "app")
    record(daemon, "neither", 10, cwd=f"{daemon.path}/apple")
    record(daemon, "in-run", 10, run=run)
    record(daemon, "in-folder", 10, cwd=f"{daemon.path}/app/src")
    assert [line.split()[1] for line in by_run.lines(1)] == ["in-run"]
    assert [line.split()[1:3] for line in by_folder.lines(1)] == [["src", "in-folder"]]


def test_failing_and_hanging_commands_are_reported_and_the_next_one_runs(daemon):
    script = """case $HYDRAD_SESSION in
        fails) exit 3;;
        hangs) (trap '' TERM; exec sleep 600) & echo $!; wait;;
        *) echo ran;;
    esac"""
    watcher = watch(daemon, "--exec", script, "--exec-timeout", "2s")
    for name in "fails", "hangs", "fine":
        record(daemon, name, 10)
    child, last = watcher.lines(2)
    assert last == "ran"
    assert "status 3 on the mode event of fails (seq 1)" in watcher.says("ended after 2 s")
    eventually(lambda: is_gone(child))


def test_no_event_is_lost_while_a_command_outlasts_the_daemons_patience(daemon):
    script = "until test -e go; do sleep 0.1; done; echo $HYDRAD_SEQ"
    watcher = watch(daemon, "--exec", script, "--exec-timeout", "0")
    count = 0
    while not daemon.health()["dropped_subscribers"]:
        record(daemon, "s", 90 if (count := count + 1) % 2 else 10, cwd="/" + "x" * 4000)
    daemon.kill()
    daemon.serve()
    record(daemon, "last", 10)
    (daemon.path / "go").touch()
    assert watcher.lines(count + 1) == [str(seq) for seq in range(1, count + 2)]


def test_stopping_the_watch_ends_its_command(daemon):
    watcher = watch(daemon, "--exec", "sleep 600 & echo $!; wait")
    record(daemon, "s", 10)
    [child] = watcher.lines(1)
    watcher.process.terminate()
    assert watcher.process.wait(15) == 143
    eventually(lambda: is_gone(child))


@pytest.mark.parametrize("option", ["--exec= ", "--mode=hot", "--type=x", "--exec-timeout=soon"])
def test_a_bad_option_is_named(home, option):
    done = home.run("hydrad", "watch", option)
    assert done.returncode == 2
    assert option.partition("=")[0] in done.stderr
