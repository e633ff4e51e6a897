"""Codex's shared app server, in which an interactive Codex works unless it has `--no-daemon`."""

from collections.abc import Sequence

from hydrad.agents.codex.arguments import SYNTAX, subcommand_in
from hydrad.agents.interface.serving import Service

_HARMLESS = "stop", "version", "disable-remote-control", "help"


class SharedServer(Service):
    def is_process(self, argv: Sequence[str]) -> bool:
        """Know the server, and the process that keeps it up to date."""
        return "app-server" in argv[1:2] and bool({"--managed-daemon", "pid-update-loop"} & {*argv})

    def is_command(self, argv: Sequence[str]) -> bool:
        subcommand, operands = subcommand_in(argv[1:]), SYNTAX.parse(argv[1:]).operands
        if subcommand == "app-server":  # which, with no more words, serves its caller alone
            return any(word in ("daemon", "proxy") for word in operands[1:2])
        return subcommand == "remote-control" and len(operands) > 1

    def hides_work(self, argv: Sequence[str]) -> bool:
        return not {*_HARMLESS, "--help", "-h"} & {*argv[1:]}
