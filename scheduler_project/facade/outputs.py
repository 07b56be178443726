"""Reading what runs have printed."""

import time
from collections.abc import Callable, Iterator

from django.db.models import Q
from django.utils.translation import gettext as _

from orchestration.models import Execution, OutputChunk
from orchestration.scheduling.waits import IN_A_WAIT
from orchestration.states import Status
from scheduler_project.facade.execution_views import ExecutionView, OutputView
from scheduler_project.facade.history import POLL_INTERVAL, History
from scheduler_project.facade.step_lines import StepLines


class Outputs(History):
    def output(self, execution_id: int, position: int = 0) -> OutputView:
        """What the run has printed, from that position on."""
        return self._output_of(self._execution(execution_id), position)

    def logs(self, execution_id: int) -> str:
        """A run of steps has the output of each, with the step's name before every line."""
        if (row := self._execution(execution_id)).graph is None:
            return self._output_of(row, 0).text
        attempts = self._attempts_of_steps(execution_id)
        return "".join(StepLines(step).feed(self.output(key), last=True) for key, step in attempts)

    def follow(
        self, execution_id: int, on_wait: Callable[[ExecutionView], object] | None = None
    ) -> Iterator[str]:
        """The output as it comes, until the execution ends. That of steps is as in `logs`.

        `on_wait` is told when it, or one of its steps, begins its `wait_for`.
        """
        labellers: dict[int, StepLines] = {}
        told: set[int] = set()
        own = OutputView(text="", position=0, complete=False)
        while not own.complete:
            row = self._execution(execution_id)
            own = self._output_of(row, own.position)
            if on_wait and (row.graph or row.status == Status.PREPARING):
                waiting = self._executions().filter(Q(pk=execution_id) | Q(parent_id=execution_id), IN_A_WAIT)
                for view in self._views(waiting.exclude(pk__in=told)):
                    told.add(view.id)
                    on_wait(view)
            text = own.text
            for key, step in self._attempts_of_steps(execution_id) if row.graph else ():
                if not (lines := labellers.setdefault(key, StepLines(step))).complete:
                    text += lines.feed(self.output(key, lines.position))
            if text:
                yield text
            elif not own.complete:
                time.sleep(POLL_INTERVAL)

    def _output_of(self, row: Execution, position: int) -> OutputView:
        """The row is read first, since all output is stored before its status becomes final."""
        chunks = OutputChunk.objects.filter(execution_id=row.pk, position__gte=position)
        pieces = []
        with self._in_own_language():
            for start, text in chunks.order_by("position").values_list("position", "text"):
                if start > position:
                    pieces.append(
                        "\n[… " + _("%(count)s characters left out") % {"count": start - position} + " …]\n"
                    )
                pieces.append(text)
                position = start + len(text)
        return OutputView(text="".join(pieces), position=position, complete=row.finished_at is not None)

    def _attempts_of_steps(self, execution_id: int) -> list[tuple[int, str]]:
        begun = self._executions().filter(parent_id=execution_id, started_at__isnull=False)
        return [
            (key, step or "") for key, step in begun.order_by("started_at", "id").values_list("id", "step")
        ]
