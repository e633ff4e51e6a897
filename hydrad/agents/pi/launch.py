"""Adding hydrad's extension to one invocation of pi, which exits if that fails to load."""

from collections.abc import Sequence
from pathlib import Path

from hydrad.agents.interface.launching import (
    LAUNCHED,
    Floor,
    Host,
    Launch,
    Launcher,
    Needs,
    Signature,
)
from hydrad.agents.pi.arguments import SYNTAX
from hydrad.agents.pi.headless import Print
from hydrad.agents.shared import plugins
from hydrad.agents.shared.command_line import Arguments
from hydrad.errors import CannotGovern

FLOOR = Floor("pi", "0.81.0", "leaves the cost of its compactions out")
EXTENSION = plugins.OwnPart(Path(__file__).with_name("extension.js"))

_FILE = "hydrad.js"


class ExtensionLauncher(Launcher):
    programs = ("pi",)
    floor = FLOOR
    packages = ("@earendil-works/pi-coding-agent", "@mariozechner/pi-coding-agent")
    signature = Signature("--help", "AI coding assistant")
    syntax = SYNTAX
    task_options = ("--print", "--mode")
    chore_options = (*Launcher.chore_options, "--export", "--list-models")
    chores = ("auth", "config", "install", "list", "mcp", "remove", "uninstall", "update")

    def is_chore(self, argv: Sequence[str], given: Arguments) -> bool:
        """Look at the first word only: anywhere else, a plain word is a prompt."""
        return "".join(argv[1:2]) in self.chores

    def launch(self, argv: Sequence[str], needs: Needs, host: Host) -> Launch:
        program, *words = argv
        given = SYNTAX.parse(words)
        if needs.gate:
            FLOOR.check(program, host)
        # A pi that this one starts by itself must not pass for the one that we launched.
        script = plugins.script(EXTENSION, host.hook, "run", needs.gate, unset=[LAUNCHED])
        folder = host.scratch({_FILE: script})
        if needs.context and given.has("--no-session"):
            if given.has("--session", "--session-dir", "--resume"):
                raise CannotGovern("--no-session leaves no file to count from; drop it")
            at = words.index("--no-session")  # it gets a file, which goes when the run does
            words[at : at + 1] = "--session-dir", f"{folder}/sessions"
        return Launch([program, "-e", f"{folder}/{_FILE}", *words])

    def resume_command(self, session: str) -> Sequence[str]:
        return "pi", "--session", session

    def headless(self, argv: Sequence[str]) -> Print:
        return Print(argv)
