"""A job module that takes guards out of the processes that import it, to show that the checker notices."""

import math
import os

from orchestration import transitions
from orchestration.claiming import semaphore_queue
from orchestration.claiming.gates.gate import Admit
from orchestration.claiming.gates.held import HeldGate
from orchestration.claiming.gates.overlap import OverlapGate
from orchestration.claiming.gates.wait_for import WaitForGate
from orchestration.housekeeping import recovery
from orchestration.models import Execution
from orchestration.scheduling import misfires
from orchestration.worker.lease import Lease
from orchestration.worker.tickets import Tickets


def semaphores():
    """Also the shared ones, and the companies' hidden ones."""
    semaphore_queue.ahead = lambda *_: []


def overlap():
    start = transitions.start
    OverlapGate.verdict = lambda *_: Admit()
    transitions.start = lambda runs, *rest: start([run._replace(exclusive=False) for run in runs], *rest)


def holds():
    """Also the pauses."""
    HeldGate.verdict = lambda *_: Admit()


def waits():
    WaitForGate.verdict = lambda *_: Admit()


def tickets():
    """A pool process runs all that it was offered, also what has been taken back."""
    Tickets.take, Tickets.take_all = lambda _: True, lambda _: 1


def isolation():
    renew = Lease.renew
    Lease.renew = lambda lease, _: renew(lease, math.inf)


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
