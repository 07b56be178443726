"""The soonest that a slot can succeed, going by the usual durations of what remains of it."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from orchestration.completion.step_graph import Node, node_of, successes
from orchestration.models import Execution
from orchestration.states import LIVE, Status
from orchestration.timing import durations
from orchestration.timing.longest_path import last_of, lay_out
from triggers.catalog import step_rows

_OF_A_STEP = ("parent", "step", "status", "reason", "reason_values", "due_at", "started_at", "executor_name")


class Outlook(NamedTuple):
    """`step` is the first of the longest path that remains, and `step_row` its last attempt, if any."""

    ends_at: datetime
    step: str | None = None
    step_row: Execution | None = None


class Outlooks:
    """Reads at once what is needed for some jobs and their `runs`. What has no usual duration takes none."""

    def __init__(self, job_ids: Collection[int], runs: Collection[Execution], now: datetime) -> None:
        self._now = now
        self._nodes: dict[int, list[Node]] = defaultdict(list)
        for job_id, key, step in step_rows.current(list(job_ids)).values_list("parent_id", "id", "step"):
            self._nodes[job_id].append(node_of(key, step or {}))
        begun = [run for run in runs if run.graph]
        self._of_jobs = durations.of_jobs(set(job_ids) - self._nodes.keys())
        self._of_steps = durations.of_steps({*self._nodes, *(run.job_id or 0 for run in begun)})
        self._steps: dict[int | None, dict[str, Execution]] = defaultdict(dict)
        for row in Execution.objects.filter(parent__in=begun).order_by("attempt").only(*_OF_A_STEP):
            self._steps[row.parent_id][row.step or ""] = row

    def of(self, job_id: int, attempts: Sequence[Execution]) -> Outlook:
        """`attempts` come oldest first. With none that is live, it is as if one were to begin now."""
        last = attempts[-1] if attempts else None
        begun = next((row for row in reversed(attempts) if row.graph), None)
        earlier: list[Node] = begun.graph["steps"] if begun and begun.graph else []
        is_running = last is not None and last.status == Status.RUNNING
        if not (nodes := earlier if is_running else self._nodes.get(job_id)):
            return Outlook(self._in(self._remaining(last, self._of_jobs.get(job_id, 0))))
        rows = self._steps[begun.pk] if begun else {}
        done = successes(earlier, rows)
        remaining = {
            name: self._remaining(rows.get(name), self._of_steps.get((job_id, name), 0))
            for node in nodes
            if (name := node["name"]) not in done
        }
        if not (longest := last_of(list(lay_out(nodes, remaining).values()))):
            return Outlook(self._now)
        ends_at = self._in(self._remaining(None if is_running else last, longest.end))
        return Outlook(ends_at, longest.first, rows.get(longest.first) if last is begun else None)

    def _remaining(self, row: Execution | None, usual: float) -> float:
        if row is None or row.status not in LIVE:
            return usual
        begins = row.started_at or max(row.due_at, self._now)
        return max((begins - self._now).total_seconds() + usual, 0)

    def _in(self, seconds: float) -> datetime:
        return self._now + timedelta(seconds=seconds)
