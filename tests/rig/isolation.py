"""Keeping the tests' daemons from seeing the processes of whoever runs them."""

import os
import subprocess
import sys

_IS_INSIDE = "HYDRAD_TEST_OWN_PIDS"


def enter_own_pid_namespace(before_restart=lambda: None):
    """Start this program again where it sees only its own processes, if the kernel allows that.

    A daemon looks among all processes for clients that work without hooks.
    """
    unshare = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
    if os.geteuid() != 0:
        unshare.append("--map-current-user")
    if (
        _IS_INSIDE in os.environ
        or subprocess.run([*unshare, "true"], capture_output=True).returncode
    ):
        return
    os.environ[_IS_INSIDE] = "1"
    before_restart()
    as_init = "sh", "-c", '"$@"; exit', "sh"  # which reaps the orphans
    os.execvp(unshare[0], [*unshare, *as_init, sys.executable, *sys.orig_argv[1:]])
