"""Keeps a hook's request and parsed event together, and finds which client sent it."""

from hydrad.agents.interface.agent import Agent
from hydrad.agents.processes import Client, client_behind
from hydrad.protocol import requests
from hydrad.protocol.hooks import HookEvent
from hydrad.runs.member import Caller
from hydrad.system.times import Now

DEFAULT_PATIENCE = 60.0  # seconds, for a hook that does not say how long it waits


class Hook:
    """A request from `hydrad-hook`: its event, its sender, its run, and how long it will wait."""

    def __init__(
        self, request: requests.Hook, agent: Agent, event: HookEvent, run: str, pid: int, now: Now
    ) -> None:
        self.request, self.agent, self.event, self.pid = request, agent, event, pid
        self.run = run  # the id of the run that its environment names; empty if none
        self.sent_at = min(request.get("time", now.wall), now.wall)
        self.gives_up_at = now.steady + request.get("patience", DEFAULT_PATIENCE)

    def client(self) -> Client | None:
        """Return the client process that ran this hook, if it can be found."""
        return client_behind(self.agent, self.pid)

    def caller(self, now: Now) -> Caller:
        """Return which registration sent the hook, so that one event is counted only once."""
        via = self.request.get("via", "")
        if not via and any(self.event.call_ids):
            return Caller()  # an unnamed registration may be there twice: only the ids can tell
        return Caller(via, self.request.get("invocation", str(now.wall)))
