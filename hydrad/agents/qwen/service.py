"""The server that `qwen daemon start` leaves running. A plain `qwen serve` is its caller's own."""

from collections.abc import Sequence

from hydrad.agents.interface.serving import Service

_GIVING_WORK = (["daemon", "start"], ["daemon", "restart"], ["agents", "join"])


class DetachedServer(Service):
    def is_process(self, argv: Sequence[str]) -> bool:
        words = [word for word in argv[1:] if not word.startswith("-")]
        is_server = "serve" in words[1:2] and words[0].endswith("/qwen-code/cli.js")
        return is_server and "--no-token-qr" in argv

    def is_command(self, argv: Sequence[str]) -> bool:
        return any(word in ("agents", "attach", "daemon") for word in argv[1:2])

    def hides_work(self, argv: Sequence[str]) -> bool:
        gives_work = "attach" in argv[1:2] or [*argv[1:3]] in _GIVING_WORK
        return gives_work and not {"--help", "-h"} & {*argv}
