"""`hydrad run` as a job: on a real terminal, stopped, and with its own processes killed."""

import os
import signal
import subprocess

import psutil
import pytest

from tests.rig.clients import program
from tests.rig.home import eventually, put
from tests.rig.terminal import Terminal

# A tool that has left the job, as an agent's shell does.
DETACH = "setsid sleep 100 >/dev/null 2>&1 &"


@pytest.fixture(params=["bash --norc", "dash"])
def terminal(home, request):
    name, *flags = request.param.split()
    with Terminal(home, "env", "PS1=ready>", program(name), *flags, "-i", size=(150, 80)) as opened:
        opened.shows("ready>")
        yield opened


def is_stopped(process):
    return process.status() == psutil.STATUS_STOPPED


def shows_status(terminal, status):
    terminal.press("echo status=$?.", "Enter")
    terminal.shows(f"status={status}.")


def test_ctrl_z_and_fg_harm_nothing(home, terminal):
    terminal.press("hydrad run --timeout 10m -- tr a-z A-Z", "Enter")
    [command] = eventually(lambda: home.processes("tr"))
    for times in range(1, 6):
        terminal.press("C-z")
        eventually(lambda n=times: terminal.screen().count("Stopped") == n)
        assert is_stopped(command)
        terminal.press("fg", "Enter")
        eventually(lambda: not is_stopped(command))
        terminal.press(f"line{times}", "Enter")
        terminal.shows(f"LINE{times}")
    terminal.press("C-d")
    shows_status(terminal, 0)


def test_a_background_job_stops_for_input_and_gets_it_after_fg(home, terminal):
    terminal.press("hydrad run -- sed s/in/out/ &", "Enter")
    [command] = eventually(lambda: home.processes("sed"))
    eventually(lambda: is_stopped(command.parent().parent().parent()))
    terminal.press("jobs", "Enter")
    terminal.shows("Stopped")
    terminal.press("fg", "Enter")
    eventually(lambda: not is_stopped(command))
    terminal.press("input", "Enter", "C-d")
    terminal.shows("output", "exited with status 0")


@pytest.mark.parametrize("shell", ["bash", "dash"])
def test_ctrl_c_breaks_out_of_a_loop(home, shell):
    loop = "for n in 1 2; do hydrad run -- sleep 100; touch went-on; done"
    with Terminal(home, "env", "PS1=ready>", "dash", "-i") as terminal:
        terminal.press(f"{program(shell)} -c '{loop}'", "Enter")
        eventually(lambda: home.processes("sleep"))
        terminal.press("C-c")
        terminal.shows("exited with status 130")
        shows_status(terminal, 130)
    assert not (home.path / "went-on").exists()
    assert [event["status"] for event in home.events("run_ended")] == [130]


def test_the_deadline_holds_while_the_job_is_stopped(home, terminal):
    terminal.press(f"hydrad run --timeout 2s -- sh -c '{DETACH} kill -TSTP 0'", "Enter")
    terminal.shows("Stopped")
    eventually(lambda: home.events("run_ended"))
    assert home.processes("sleep") == home.processes("sh")[1:] == []  # the first holds the terminal
    terminal.press("fg", "Enter")
    terminal.shows("was reached")
    shows_status(terminal, 124)


def test_a_job_that_is_frozen_whole_ends_at_its_deadline(home):
    argv = "hydrad", "run", "--timeout", "1s", "sh", "-c", f"{DETACH} kill -STOP 0"
    assert home.run(*argv, start_new_session=True, timeout=30).returncode == 124
    assert home.processes() == []


def start_tree(home, *flags):
    """Returns the front, and the command."""
    script = f"{DETACH} echo $$; exec sleep 100"
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    front = home.spawn("hydrad", "run", *flags, "sh", "-c", script, process_group=0, **streams)
    return front, psutil.Process(int(front.stdout.readline()))


def test_the_deadline_holds_while_only_the_front_is_stopped(home):
    front, _ = start_tree(home, "--timeout", "2s")
    front.send_signal(signal.SIGSTOP)
    eventually(lambda: home.events("run_ended"))
    assert home.processes("sleep") == []
    front.send_signal(signal.SIGCONT)
    assert front.wait() == 124


@pytest.mark.parametrize("victim", ["front", "witness", "keeper", "job"])
def test_whichever_process_is_killed_nothing_is_left_and_the_end_is_logged(home, victim):
    front, command = start_tree(home)
    keeper, witness = (process.pid for process in command.parents()[:2])
    pids = {"front": front.pid, "witness": witness, "keeper": keeper, "job": -front.pid}
    os.kill(pids[victim], signal.SIGKILL)
    said = front.communicate()[1]
    eventually(lambda: not home.processes())
    assert len(home.events("run_ended")) == 1
    if victim == "keeper":
        assert (front.returncode, "keeper process was killed" in said) == (125, True)


TWICE = """
import os, subprocess
from hydrad.supervisor.front import supervise
from hydrad.supervisor.plan import Plan

def state():
    lines = open("/proc/self/status").readlines()
    return [x for x in lines if x[:6] in ("SigBlk", "SigIgn", "SigCgt")], os.listdir("/dev/fd")

show = ["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"]
subprocess.run(show)
bystander, before = subprocess.Popen(["cat"], stdin=subprocess.PIPE), state()
assert supervise(Plan(show, {})).status == 0
assert supervise(Plan(["sleep", "100"], {"timeout": 0.1})).status == 124
assert supervise(Plan(show, {})).status == 0
assert (state(), bystander.poll()) == (before, None)
"""


def test_one_process_can_supervise_several_runs_and_is_left_as_it_was(home):
    done = home.run("python", put(home.path / "twice.py", TWICE))
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines() == done.stdout.splitlines()[:2] * 3
    assert [event["status"] for event in home.events("run_ended")] == [0, 124, 0]
