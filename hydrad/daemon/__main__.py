"""A daemon that is started on demand: see `hydrad.client.starter`."""

import gc
import os
import signal
import sys
from pathlib import Path

gc.disable()  # imports make no garbage, and looking for it takes a tenth of a start

from hydrad.daemon.serve import run  # noqa: E402
from hydrad.errors import HydradError  # noqa: E402
from hydrad.store.state_lock import StateDirLock  # noqa: E402

gc.freeze()
gc.enable()

folder, lock, resuming = sys.argv[1:]
signal.pthread_sigmask(signal.SIG_SETMASK, ())  # whoever started it may have blocked some
for name, value in os.environ.items():
    if name.endswith(("_HOME", "_DIR", "_SOCKET")) and value and value[0] not in "/~":
        os.environ[name] = os.path.abspath(value)
os.chdir("/")  # it may outlive that process, and must not keep its folder busy
try:
    run(StateDirLock(Path(folder), int(lock)), on_demand=True, lenient=resuming == "1")
except HydradError as error:
    sys.exit(f"hydrad: {error}")
