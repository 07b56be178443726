"""May this run start? This is the one list of gates, and both ways of claiming are built from it.

To add a gate, write a subclass of `Gate` and put it here. The first one that refuses a row or holds it wins.
"""

from orchestration.claiming.gates.chain import ChainGate
from orchestration.claiming.gates.deadline import DeadlineGate
from orchestration.claiming.gates.gate import Gate
from orchestration.claiming.gates.handler import HandlerGate, JobExistsGate
from orchestration.claiming.gates.held import HeldGate
from orchestration.claiming.gates.overlap import OverlapGate
from orchestration.claiming.gates.semaphores import CompanyLimitGate, SemaphoreGate
from orchestration.claiming.gates.steps import StepsGate
from orchestration.claiming.gates.wait_for import WaitForGate

GATES: tuple[Gate, ...] = (
    JobExistsGate(),
    DeadlineGate(),
    HeldGate(),
    HandlerGate(),
    OverlapGate(),
    WaitForGate(),
    CompanyLimitGate(),
    SemaphoreGate(),
    StepsGate(),
    ChainGate(),
)
