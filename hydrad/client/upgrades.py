"""The programs that a run's agents call, made so that they work while hydrad is being reinstalled.

An installer removes the package, its scripts and its dependencies for some seconds, and pipx and uv
may remove the whole environment. So a run's hook is a copy that lies outside the installation, and
whatever needs the package waits until that is back.
"""

import os
import shlex
import sys
from collections.abc import Sequence
from functools import cache
from hashlib import blake2b
from pathlib import Path

from hydrad import hook
from hydrad.config import paths
from hydrad.system.files import write_atomically

INSTALL_TIMEOUT = 600  # seconds for which a missing package is waited for

_HOOK_SOURCE = Path(hook.__file__).read_bytes()  # now, while it is there and is this release's
_LONGEST_INTERPRETER = 120  # bytes of a `#!` line that every kernel reads

# Apart from its module, so that Python keeps that compiled.
_HOOK_SCRIPT = """#!{interpreter} -IS
import sys
sys.path.append({folder!a})
from hydrad_hook import main
main({python!a})
"""

# A package that is half installed can raise anything, and leaves this process unfit to try again.
_RUN_WHEN_INSTALLED = """import os, sys
try:
    from {module} import main
except Exception:
    os.execv("/bin/sh", ["sh", "-c", {wait!a}, *sys.orig_argv])
main(*sys.argv[1:])
"""


def lasting_hook() -> Path:
    """Return the hook for a run's agents: a copy if one can be made, and else the installed one.

    The copy's path is the same for every run of an installation, and after an upgrade: a client
    may ask its user to trust each new hook command.
    """
    installation = blake2b(os.fsencode(os.path.realpath(sys.prefix)), digest_size=4).hexdigest()
    return _hook_in(paths.data_dir() / installation)


@cache
def _hook_in(folder: Path) -> Path:
    interpreter = os.path.realpath(getattr(sys, "_base_executable", sys.executable))
    if " " in interpreter or len(os.fsencode(interpreter)) > _LONGEST_INTERPRETER:
        interpreter = f"/usr/bin/env -S {shlex.quote(interpreter)}"
    script = _HOOK_SCRIPT.format(interpreter=interpreter, folder=str(folder), python=sys.executable)
    copy = folder / "hydrad-hook"
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        _update(folder / "hydrad_hook.py", _HOOK_SOURCE, 0o600)
        _update(copy, script.encode(), 0o700)
    except (OSError, UnicodeError):
        return paths.hook_script()
    return copy if os.access(copy, os.X_OK) else paths.hook_script()  # its mount may be noexec


def _update(path: Path, content: bytes, mode: int) -> None:
    if not (path.exists() and path.read_bytes() == content):
        write_atomically(path, content, mode=mode)


def shell_lines(module: str, arguments: Sequence[str]) -> str:
    """Return the end of a shell script that calls a module's `main` once the package is there.

    `main` gets `arguments`, and then those of the script.
    """
    can_import = f'"$0" -Pc "import {module}" </dev/null 2>/dev/null'
    wait = _until(can_import, f"cannot import {module}") + 'exec "$0" "$@"'
    program = _RUN_WHEN_INSTALLED.format(module=module, wait=wait)
    start = shlex.join([sys.executable, "-Pc", program, *arguments])
    has_python = f"[ -x {shlex.quote(sys.executable)} ]"
    return f'{_until(has_python, "its Python is gone")}exec {start} "$@"\n'


def _until(test: str, complaint: str) -> str:
    """Return a shell loop that waits for a command to succeed, or else exits 125."""
    give_up = f"echo 'hydrad: {complaint}; install hydrad again' >&2; exit 125"
    return (
        f"hydrad_waited=0; until {test}; do\n"
        f"  [ $((hydrad_waited += 1)) -le {INSTALL_TIMEOUT} ] || {{ {give_up}; }}\n"
        "  command -p sleep 1\n"
        "done\n"
    )
