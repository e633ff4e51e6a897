"""A tmux server of the test's own, with stand-ins for Claude Code in its panes."""

import shlex

from hydrad.agents.claude_code.processes import own_domain
from hydrad.system.processes import process_of
from tests.rig.activity import request
from tests.rig.clients import program
from tests.rig.home import eventually, put
from tests.rig.transcripts import append


class Server:
    """Its first pane, `%0`, is the selected one."""

    def __init__(self, home, name="server"):
        self._home, self.socket = home, str(home.path / name)
        self.tmux("-f", "/dev/null", "new-session", "-d", "-s", "main", "cat")

    def tmux(self, *arguments):
        return self._home.run(program("tmux"), "-S", self.socket, *arguments, check=True).stdout

    def selected(self):
        return self.tmux("display-message", "-p", "-t", "main", "#{pane_id}").strip()

    def agent(self, session, status, wrapper="exec sh -c {}"):
        """Start a session in a new window, and return its record."""
        home, noted = self._home, self._home.path / f"{session}.pid"
        command = shlex.quote(f"echo $$ > {noted}; exec sleep 600")
        self.tmux("new-window", "-d", "sh", "-c", wrapper.format(command))
        pid = int(eventually(lambda: noted.exists() and noted.read_text()))
        append(home.projects / f"p/{session}.jsonl", request())
        process = {"pid": pid, "procStart": str(process_of(pid).started), "pidDomain": own_domain()}
        fields = {"sessionId": session, "status": status, **process}
        put(home.path / f".claude/sessions/{pid}.json", fields)
        eventually(lambda: (home.session(session) or {}).get("pid") == pid)
        return home.session(session)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._home.run(program("tmux"), "-S", self.socket, "kill-server")
