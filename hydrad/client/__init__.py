"""The Python client, blocking and async, and the types of all that it returns."""

from hydrad.client.aio import AsyncClient
from hydrad.client.blocking import Client
from hydrad.client.spend import SpendReport
from hydrad.client.wire import DaemonUnavailable, GovernedRun, RequestError
from hydrad.errors import FleetUnavailable
from hydrad.protocol.events import (
    ActivityEvent,
    CompactedEvent,
    EndedEvent,
    Event,
    LimitExceededEvent,
    ModeEvent,
    ObservationEvent,
    RunEndedEvent,
    RunExtendedEvent,
    RunHandedOffEvent,
    RunStartedEvent,
    RunStoppedEvent,
    Update,
)
from hydrad.protocol.records import (
    ActivityName,
    Forecast,
    HealthRecord,
    HostRecord,
    ModelRecord,
    ModeName,
    OutcomeName,
    RunLimits,
    RunRecord,
    SessionRecord,
    SpendRecord,
    Status,
)
from hydrad.protocol.spend import SpendRow

__all__ = [
    "ActivityEvent",
    "ActivityName",
    "AsyncClient",
    "Client",
    "CompactedEvent",
    "DaemonUnavailable",
    "EndedEvent",
    "Event",
    "FleetUnavailable",
    "Forecast",
    "GovernedRun",
    "HealthRecord",
    "HostRecord",
    "LimitExceededEvent",
    "ModeEvent",
    "ModeName",
    "ModelRecord",
    "ObservationEvent",
    "OutcomeName",
    "RequestError",
    "RunEndedEvent",
    "RunExtendedEvent",
    "RunHandedOffEvent",
    "RunLimits",
    "RunRecord",
    "RunStartedEvent",
    "RunStoppedEvent",
    "SessionRecord",
    "SpendRecord",
    "SpendReport",
    "SpendRow",
    "Status",
    "Update",
]
