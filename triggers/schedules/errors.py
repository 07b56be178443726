"""The one error that a wrong schedule raises."""

from health.phrases import in_language


class ScheduleError(ValueError):
    """A schedule that is wrong or can never run. `field` is the job-file key at fault."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(field, message)
        self.field = field
        self._message = message

    def __str__(self) -> str:
        return self._message

    def worded(self, language: str) -> str:
        return in_language(self._message, language)
