"""Two hosts that share a state directory have one daemon.

Over NFS, a host sees another's lock on a file but not on a folder. So the other host is played by
a lock on the file alone.
"""

import errno
import fcntl
import os
import shutil
import socket
from contextlib import closing, contextmanager

import pytest

from hydrad.errors import HydradError
from hydrad.store import state_lock
from hydrad.store.state_lock import HOST_FILE, StateDirLock
from hydrad.system.locks import is_mounted_with_local_locks, try_lock
from tests.rig.home import eventually, put


@contextmanager
def other_host(folder):
    with put(folder / HOST_FILE, "far-away").open("r+") as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield


def is_locked(folder):
    try:
        with (folder / HOST_FILE).open("r+") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def test_the_second_host_is_told_the_fix_and_leaves_the_state_alone(home):
    with other_host(home.state):
        served, ran = home.run("hydrad", "serve"), home.run("hydrad", "run", "true")
        reported = home.run("hydrad", "spend")
    assert (served.returncode, ran.returncode, reported.returncode) == (1, 0, 1)
    for said in served.stderr, ran.stderr, reported.stderr:
        assert f"a daemon on far-away uses {home.state}" in said
        assert "set XDG_STATE_HOME" in said
    assert sorted(os.listdir(home.state)) == ["daemon.log", HOST_FILE]


def test_a_host_that_crashed_holds_nothing_and_a_deleted_folder_is_locked_again(home):
    put(home.state / HOST_FILE, "far-away")
    home.serve()
    assert is_locked(home.state)
    shutil.rmtree(home.state, ignore_errors=True)
    eventually(lambda: (home.state / HOST_FILE).exists() and (home.state / HOST_FILE).read_text())
    assert is_locked(home.state)
    assert (home.state / HOST_FILE).read_text() == socket.gethostname()


def test_a_daemon_leaves_if_another_host_took_its_place(home):
    with closing(StateDirLock.claim(home.state)) as lock:
        (home.state / HOST_FILE).unlink()
        with other_host(home.state), pytest.raises(HydradError, match="far-away"):
            lock.renew()
    assert (home.state / HOST_FILE).read_text() == "far-away"


@pytest.mark.parametrize("mount", ["local locks", "no lock service"])
def test_where_locks_do_not_reach_the_server_the_name_decides(home, monkeypatch, mount):
    def fail(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    with closing(StateDirLock.claim(home.state)):
        pass
    assert (home.state / HOST_FILE).read_text() == ""  # so an orderly end frees it for any host
    folder_lock = try_lock(home.state)
    if mount == "local locks":
        monkeypatch.setattr(state_lock, "has_local_locks", lambda _: True)
    else:
        monkeypatch.setattr(fcntl, "flock", fail)
    put(home.state / HOST_FILE, "far-away")
    with pytest.raises(HydradError, match=f"far-away.*XDG_STATE_HOME.*delete .*{HOST_FILE}"):
        StateDirLock(home.state, folder_lock)
    put(home.state / HOST_FILE, socket.gethostname())  # as after a crash here
    StateDirLock(home.state, folder_lock).close()


@pytest.mark.parametrize(
    ("options", "is_local"),
    [
        ("local_lock=none", False),
        ("local_lock=posix", False),
        ("local_lock=flock", True),
        ("nolock,local_lock=all", True),
    ],
)
def test_which_mounts_keep_their_locks_local(options, is_local):
    mounts = (
        "30 1 0:40 / /other rw - nfs nas:/other rw,vers=3,nolock,local_lock=all\n"
        f"31 1 0:41 / /home rw shared:1 - nfs nas:/home rw,vers=3,{options},addr=nas\n"
    )
    assert is_mounted_with_local_locks(os.makedev(0, 41), mounts) == is_local
