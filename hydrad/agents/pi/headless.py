"""`pi -p`, taken apart so that its task can go on."""

import os
from collections.abc import Sequence

from hydrad.agents.interface.headless import Headless, Invocation
from hydrad.agents.pi.arguments import SYNTAX, is_headless, prints_events
from hydrad.agents.pi.layout import SessionFiles
from hydrad.errors import CannotGovern
from hydrad.system.files import head

_OF_ONE_SESSION = "--continue", "--resume", "--session", "--session-id", "--fork"
_OF_OUTPUT_AND_TOOLS = "--mode", "--print", "--tools", "--exclude-tools"


class Print(Headless):
    def __init__(self, argv: Sequence[str]) -> None:
        self._program, self._given = argv[0], SYNTAX.parse(argv[1:])
        if not is_headless(self._given):
            raise CannotGovern("needs a headless command; add -p")
        self._files = [word for word in self._given.operands if word.startswith("@")]
        prompts = [word for word in self._given.operands if word not in self._files]
        if len(prompts) > 1:
            raise CannotGovern("needs one task, and pi takes each word for one; quote it")
        self.task, self.streams = "".join(prompts), prints_events(self._given)

    def afresh(self, prompt: str) -> Invocation:
        kept = self._given.without(_OF_ONE_SESSION)
        return Invocation([self._program, *kept, *self._files], prompt)

    def resumed(self, session: str, prompt: str) -> Invocation:
        kept = self._given.without(_OF_ONE_SESSION)
        return Invocation([self._program, *kept, *self._naming(session)], prompt)

    def without_tools(self, session: str, prompt: str) -> Invocation:
        kept = self._given.without(_OF_ONE_SESSION + _OF_OUTPUT_AND_TOOLS)
        own = *self._naming(session), "--no-tools", "--print"
        return Invocation([self._program, *kept, *own], prompt)

    def _naming(self, session: str) -> tuple[str, str]:
        """Return the option that opens a session.

        pi looks for an id only in its own folder, and silently starts a new session if it finds
        none. So a file that the user has named is named again.
        """
        for path in self._given.values("--session")[-1:]:
            file = os.path.expanduser(path)
            if (owner := SessionFiles().owner(file, head(file))) and owner.session == session:
                return "--session", path
        return "--session-id", session
