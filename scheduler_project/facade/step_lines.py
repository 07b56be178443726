"""A step's output as a part of its whole run's."""

from scheduler_project.facade.execution_views import OutputView


class StepLines:
    """Puts the step's name before each line. An unfinished line waits, since others print meanwhile."""

    def __init__(self, step: str) -> None:
        self._label = f"[{step}] "
        self._unfinished = ""
        self.position = 0
        self.complete = False

    def feed(self, output: OutputView, *, last: bool = False) -> str:
        self.position, self.complete = output.position, output.complete
        *lines, self._unfinished = (self._unfinished + output.text).split("\n")
        if self._unfinished and (last or self.complete):
            lines.append(self._unfinished)
        return "".join(f"{self._label}{line}\n" for line in lines)
