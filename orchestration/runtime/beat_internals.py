"""What Beat needs of the private state of django-celery-beat's scheduler, and of Celery's below it."""

from typing import Any

from django_celery_beat.schedulers import DatabaseScheduler


class EditableScheduler(DatabaseScheduler):  # type: ignore[misc]
    def forget_schedule(self) -> None:
        """Its next use reads every row again."""
        self._initial_read, self._heap = True, None

    def replace_entry(self, entry: Any) -> None:
        """In such a way that the next tick does not take it for a change of the schedule."""
        self._schedule[entry.name] = self.old_schedulers[entry.name] = entry

    def reorder_entries(self) -> None:
        """The next tick works out afresh when each is due."""
        self._heap_invalidated = True
