"""A job module that takes guards out of the processes that import it, to show that the checker notices."""

import math
import os

from orchestration import gates, transitions
from orchestration.housekeeping import recovery
from orchestration.models import Execution
from orchestration.scheduling import misfires
from orchestration.worker import board


def semaphores():
    gates.semaphore_verdict = lambda *_: None


def overlap():
    start = transitions.start
    gates.overlap_verdict = lambda *_: None
    transitions.start = lambda run, boot: start(run._replace(exclusive=False), boot)


def isolation():
    board._Notices.lease = property(lambda _: math.inf, lambda *_: None)


def accounting():
    misfires.unfired = lambda *_: []


def closing():
    recovery.close = lambda *_: False


def finality():
    """A lost run goes back in the queue, as with a broker that redelivers."""
    recovery.close = lambda execution, _: Execution.objects.filter(pk=execution.pk, status="RUNNING").update(
        status="PREPARING", started_at=None, late_at=None, exclusive=False
    )


for _guard in os.environ["AGENDA_TEST_WITHOUT"].split(","):
    globals()[_guard]()
