"""What a job file can say, as frozen values. Nothing here needs a database.

`parse` raises `Invalid`; the constructors check the same, but raise pydantic's own error.
"""

from triggers.specs.alert import AlertSpec
from triggers.specs.calendar import BlackoutSpec, CalendarSpec
from triggers.specs.document import Document
from triggers.specs.faults import Fault, Invalid, KeyPath
from triggers.specs.http import HttpSpec
from triggers.specs.job import JobSpec
from triggers.specs.member import MemberSpec
from triggers.specs.payloads import checked_data, checked_params
from triggers.specs.spec import Spec
from triggers.specs.steps import StepSpec
from triggers.specs.text import Bare, folded, normalised
from triggers.specs.trigger import TriggerSpec
from triggers.specs.wait import WaitSpec
from triggers.specs.work import RetrySpec, WorkSpec

__all__ = [
    "AlertSpec",
    "Bare",
    "BlackoutSpec",
    "CalendarSpec",
    "Document",
    "Fault",
    "HttpSpec",
    "Invalid",
    "JobSpec",
    "KeyPath",
    "MemberSpec",
    "RetrySpec",
    "Spec",
    "StepSpec",
    "TriggerSpec",
    "WaitSpec",
    "WorkSpec",
    "checked_data",
    "checked_params",
    "folded",
    "normalised",
]
