"""What a gate is, and what it may answer."""

from collections.abc import Callable, Collection, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from executors.presence import OwnBoot
from orchestration.running.run import Run
from orchestration.states import Outcome, Reason, Values, WaitLine, is_never_aborted

# The most rows that are told to wait at once, behind the one that was judged.
LONGEST_LINE = 2000


@dataclass
class Batch:
    """The rows of one transaction, from the one that is being judged on."""

    runs: Sequence[Run] = ()
    # Where a gate may keep what it has read, for the next rows. It lasts while rows are only admitted. A row
    # that is turned away by such a note is judged again without it.
    notes: dict["Gate", Any] = field(default_factory=dict)


class Candidate(NamedTuple):
    """A locked, waiting row. `facts` has its `cause`, its `gate`, and the facts that the gates asked for."""

    run: Run
    facts: Any
    boot: OwnBoot
    batch: Batch

    @property
    def is_never_aborted(self) -> bool:
        return is_never_aborted(self.facts.cause, self.run.scheduled_at, self.run.due_at)


class Admit(NamedTuple):
    """The row may pass."""

    # The ids of the semaphores that it takes.
    holds: tuple[int, ...] = ()
    # The lines in which nothing more can start once it has.
    shuts: tuple[str, ...] = ()
    # Those in which something may start because it has.
    opens: tuple[str, ...] = ()
    # Called in the transaction that starts it.
    on_start: Callable[[], object] | None = None
    # Fields of its `Run` that the runner gets in place of the stored ones.
    hands_over: Mapping[str, Any] = {}


class Wait(NamedTuple):
    """The row stays PREPARING, in the line that `gate` names, such as "semaphore:3"."""

    gate: str
    reason: Reason
    values: Values | None = None
    # A wait that the job asked for never makes it late.
    asked_for: bool = True
    # Locks and gives the rows behind it that would be told the same, so that each needs no transaction.
    behind: Callable[[], Sequence[int]] = tuple
    # Executions that must be stopped, or taken out of their `wait_for`, to make way.
    replacing: tuple[int, ...] = ()
    # The company's rows in the line that it comes from would be told the same.
    whole_company: bool = False
    # Called with the ids of the rows that join the line, in the same transaction.
    on_wait: Callable[[Collection[int]], object] | None = None


class BeginWait(NamedTuple):
    """The row stays PREPARING, and no claim sees it until what its job waits for has come."""

    # The job's, in JSON.
    wait_for: str
    line: WaitLine
    reason: Reason
    values: Values | None


# An outcome ends the row without starting it.
Verdict = Admit | Wait | BeginWait | Outcome


class Gate:
    """In its SQL, `e` is the waiting execution and `j` its job, which is all NULL if it was deleted."""

    # True only where `verdict` would admit the row with nothing to take or do. Rows for which every gate's
    # test is true start together, unasked. With None, every row is judged by itself.
    nothing_to_decide: str | None = None
    # What `verdict` reads in `candidate.facts`, each as an SQL expression.
    facts: Mapping[str, str] = {}

    def verdict(self, candidate: Candidate) -> Verdict:
        raise NotImplementedError

    def locks(self, candidate: Candidate) -> object:
        """Stands for what `verdict` locks. Rows are judged in one transaction only if this is equal."""
        return None

    def still_shut(self, lines: Set[str]) -> Set[str]:
        """Those of the lines that are this gate's, and in which surely nothing can start now."""
        return set()
