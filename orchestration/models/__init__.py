from orchestration.models.alerts import Delivery, Incident, UngroupedAlert, WatchedSlot
from orchestration.models.audit import AuditEntry
from orchestration.models.declaration import Declaration
from orchestration.models.execution import Execution, OutputChunk
from orchestration.models.hold import Hold
from orchestration.models.silence import Silence
from orchestration.models.submission import Submission
from orchestration.models.tally import Tally

__all__ = [
    "AuditEntry",
    "Declaration",
    "Delivery",
    "Execution",
    "Hold",
    "Incident",
    "OutputChunk",
    "Silence",
    "Submission",
    "Tally",
    "UngroupedAlert",
    "WatchedSlot",
]
