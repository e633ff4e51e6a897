"""What `install` and `uninstall` will do, worked out in full before anything is done."""

from collections.abc import Collection
from dataclasses import dataclass, field

from hydrad.agents import AGENTS
from hydrad.client import Client
from hydrad.config import paths
from hydrad.errors import HydradError
from hydrad.ops import service
from hydrad.ops.clients import present
from hydrad.ops.notify.notifier import open_channels
from hydrad.protocol.records import HealthRecord
from hydrad.system.edits import Edit


@dataclass
class Changes:
    steps: list[Edit | service.Call] = field(default_factory=list)
    advice: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    error: HydradError | None = None  # to raise once the steps are done

    def edit(self, edits: list[Edit]) -> bool:
        """True if any of them changes a file."""
        self.steps += (real := [edit for edit in edits if edit.changes])
        return bool(real)


def installing(with_service: bool, names: Collection[str] = ()) -> Changes:
    """Into the named agents, or else into those that are here."""
    changes, health = Changes(), _daemons_health()
    running = health is not None and not health.get("on_demand")  # that one makes way by itself
    for agent, version_output in present(names).items():
        if agent.installer:
            installer = agent.installer(agent.home)
            if changes.edit(installer.installing(paths.hook_script(), version_output)):
                restart = f"Restart any open {agent.title} session to give it the hooks."
                changes.advice.append(installer.next_step or restart)
            changes.warnings += installer.warnings
    try:
        wants_notify = bool(open_channels())
    except HydradError as error:
        wants_notify = None  # its unit stays as it is
        changes.warnings.append(f"`hydrad notify` is not started: {error}")
    if with_service:
        service.find_manager(health.get("runtime_dir") if health else None)
    if with_service and service.is_available():
        by_hand = running and not service.is_active()
        rewritten = changes.edit(service.installing(paths.script("hydrad")))
        changes.steps += service.starting(rewritten, now=not by_hand)
        if wants_notify is not None:
            changes.steps += service.notifying(wants_notify, now=not by_hand)
        if rewritten:
            changes.advice.append(
                "To keep the service up after logout, run `loginctl enable-linger`."
            )
        if by_hand:  # it holds the lock, so the service could only fail
            changes.advice.append(
                "A daemon that was started by hand is running. "
                "Stop it, then run `hydrad install` again."
            )
    else:
        reason = "There is no systemd user session. " if with_service else ""
        if not running:
            changes.advice.append(f"{reason}Start the daemon with `hydrad serve &`.")
        if wants_notify:
            changes.advice.append("To get your messages, keep `hydrad notify &` running.")
    return changes


def uninstalling(names: Collection[str] = ()) -> Changes:
    """From the named agents only, or else from all of them and from systemd."""
    health = _daemons_health()
    service.find_manager(health.get("runtime_dir") if health else None)
    changes, units = Changes(), [] if names else service.uninstalling()
    for agent in map(AGENTS.__getitem__, names or AGENTS):
        try:
            if agent.installer:
                changes.edit((installer := agent.installer(agent.home)).uninstalling())
                changes.warnings += installer.warnings
        except HydradError as error:
            changes.error = error
    if units and service.is_available():
        changes.steps += [*service.stopping(units), *units, ("daemon-reload",)]
    else:
        changes.edit(units)
    if changes.steps and not names and paths.state_dir().exists():
        changes.advice.append(f"The event log and the daemon's state stay in {paths.state_dir()}.")
    return changes


def _daemons_health() -> HealthRecord | None:
    try:
        return Client(timeout=2).status()["health"]
    except HydradError:
        return None
