"""A headless command of Gemini CLI or Qwen Code, taken apart so that its task can go on."""

import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import ClassVar

from hydrad.agents.interface.headless import Headless, Invocation
from hydrad.agents.shared.command_line import Arguments
from hydrad.agents.shared.node_options import Preload
from hydrad.errors import CannotGovern

_INTERACTIVE = "prompt-interactive", "acp", "experimental-acp"
_OF_ONE_SESSION = "prompt", "continue", "resume", "fork-session", "session-id", "session-file"
_OF_OUTPUT = "output-format", "json-schema", "json-file", "json-fd", "include-partial-messages"
_READS_PROMPT = Preload(Path(__file__).with_name("prompt_on_stdin.cjs"))


class OneTask(Headless):
    headless_with: ClassVar[tuple[str, ...]]  # the arguments that make it so, even at a terminal
    tools_off: ClassVar[Sequence[str]]
    of_tools: ClassVar[Collection[str]]  # the user's options that would turn some on again

    def __init__(self, program: str, given: Arguments) -> None:
        self._program, self._given = program, given
        if given.has(*_INTERACTIVE) or (os.isatty(0) and not given.has(*self.headless_with)):
            raise CannotGovern("needs a headless command; give the task with -p")
        if "stream-json" in given.values("input-format"):
            raise CannotGovern("needs one task, not --input-format stream-json")
        if given.has("worktree"):
            raise CannotGovern("cannot follow --worktree; start the run in a worktree")
        self.task = " ".join(given.values("prompt")[-1:] or given.operands)
        self.streams = "stream-json" in given.values("output-format")

    def input_variables(self, environ: Mapping[str, str]) -> Mapping[str, str]:
        # The script fills the empty variable in.
        return {"HYDRAD_PROMPT_INPUT": "", **_READS_PROMPT.added_to(environ)}

    def afresh(self, prompt: str) -> Invocation:
        return Invocation([self._program, *self._given.without(_OF_ONE_SESSION)], prompt)

    def resumed(self, session: str, prompt: str) -> Invocation:
        kept = self._given.without(_OF_ONE_SESSION)
        return Invocation([self._program, *kept, f"--resume={session}"], prompt)

    def without_tools(self, session: str, prompt: str) -> Invocation:
        kept = self._given.without((*_OF_ONE_SESSION, *_OF_OUTPUT, *self.of_tools))
        ours = f"--resume={session}", "--output-format=text", *self.tools_off
        return Invocation([self._program, *kept, *ours], prompt)
