import os

from hydrad.system.process_scan import LONGEST_PAUSE, ProcessScan
from hydrad.system.processes import seconds_unstarved, stat_of


def test_an_old_process_is_looked_at_seldom_but_never_given_up(home):
    scan, ticks = ProcessScan(), [n / 4 for n in range(400)]
    looks = [now for now in ticks if os.getpid() in scan.due(now)]
    assert looks[:3] == ticks[:3]
    assert looks[-1] - looks[-2] == LONGEST_PAUSE > ticks[-1] - looks[-1]
    new = home.spawn("sleep", 100)
    assert new.pid in scan.due(100)
    new.kill()
    new.wait()
    scan.ignore(os.getpid())
    assert {new.pid, os.getpid()}.isdisjoint([*scan.due(200), *scan.everything(200)])


def test_time_in_which_a_process_waits_for_a_core_is_not_held_against_it():
    starved = stat_of(os.getpid())._replace(state="R", cpu_seconds=1)
    assert seconds_unstarved(starved, starved, 0.5) == 0
    assert seconds_unstarved(starved, starved._replace(cpu_seconds=1.5), 0.5) == 0.5  # it spins
    for state in "ST":
        silent = starved._replace(state=state)
        assert seconds_unstarved(silent, silent, 0.5) == 0.5
    assert seconds_unstarved(starved, None, 0.5) == 0.5
