"""The one error that a wrong schedule raises."""

from triggers.schedules.wording import Voice


class ScheduleError(ValueError):
    """A schedule that is wrong or can never run. `field` is the job-file key at fault."""

    def __init__(self, field: str, message: str, portuguese: str = "") -> None:
        super().__init__(field, message, portuguese)
        self.field = field
        self._english = message
        self._portuguese = portuguese or message

    def __str__(self) -> str:
        return self._english

    def worded(self, language: str) -> str:
        return Voice(language)(self._english, self._portuguese)
