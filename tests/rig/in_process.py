"""The daemon's parts in this process, for tests that need thousands of restarts."""

import json

from hydrad.daemon.daemon import Daemon
from hydrad.protocol.events import Filter


class InProcess:
    """Use it inside an event loop."""

    def __init__(self, home):
        self._home = home
        home.state.mkdir(parents=True, exist_ok=True)

    async def start(self):
        self.daemon = Daemon(self._home.state)
        self.engine = self.daemon.engine
        await self.daemon.start()

    async def read_everything(self):
        await self.daemon.reader.discovery.sweep()
        for stream in list(self.engine.streams):
            await self.daemon.reader.follower.catch_up_stream(stream)
        self.daemon.saver.retry()

    async def hook(self, payload, **header):
        request = {"op": "hook", "size": 0, **header}
        return await self.daemon.gate.answer(request, json.dumps(payload).encode(), {}, 0)

    def sessions(self):
        return self.daemon.status(Filter())["sessions"]

    async def save(self):
        await self.daemon.save()

    def kill(self):
        """Whatever was waiting to be stored is lost."""
        self.daemon.close()
