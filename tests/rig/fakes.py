"""Stand-ins for the agents' clients, which hydrad takes for the real ones."""

import shutil

from hydrad.agents.recognition import LAUNCHERS, agent_named
from tests.rig.home import put


def fake_client(link, script=None):
    """Install a program as npm would the client that `link` is named after, and return `link`.

    With no script, the program is a copy of `sh`: `codex exec` then runs the file called `exec`.
    """
    package = link.parent / "node_modules" / link.name
    put(package / "package.json", {"name": LAUNCHERS[agent_named(link.name)].packages[0]})
    if script is None:
        shutil.copy("/bin/sh", package / link.name)
    else:
        put(package / link.name, script).chmod(0o755)
    link.unlink(missing_ok=True)
    link.symlink_to(package / link.name)
    return link
