"""Stores a run's output and progress while it runs, at least once a second and off the job's own thread."""

import threading
import time
from urllib.parse import urlsplit

from django.conf import settings

from orchestration.models import Execution, OutputChunk
from orchestration.running.output import Output
from orchestration.runtime.loop import Loop, drop_connection

STORE_EVERY = 0.25
_IDLE_LOOK_EVERY = 1.0
_IDLE_CONNECTION = 10.0


class Recording:
    def __init__(self, execution_id: int, output: Output) -> None:
        self.output = output
        self._execution_id = execution_id
        self._progress: tuple[float, str] | None = None
        self._stored_progress: tuple[float, str] | None = None
        self._storing = threading.Lock()

    @property
    def is_blank(self) -> bool:
        return self._progress is None and self.output.is_blank

    def progress(self, fraction: float, message: str) -> None:
        self._progress = (fraction, message)

    def store(self, *, last: bool = False) -> bool:
        """True if there was anything to store. It may be repeated after an error."""
        with self._storing:
            chunks, progress = self.output.unstored(last=last), self._progress
            if chunks:
                rows = [
                    OutputChunk(execution_id=self._execution_id, position=at, text=text)
                    for at, text in chunks
                ]
                OutputChunk.objects.bulk_create(rows, ignore_conflicts=True)
                if self.output.tail_start > self.output.head:
                    middle = (self.output.head, self.output.tail_start - 1)
                    OutputChunk.objects.filter(
                        execution_id=self._execution_id, position__range=middle
                    ).delete()
                self.output.stored(chunks)
            if progress is None or progress is self._stored_progress:
                return bool(chunks)
            message = self.output.cleaned(progress[1])[:500]
            Execution.objects.filter(pk=self._execution_id).update(
                progress=progress[0], progress_message=message
            )
            self._stored_progress = progress
            return True


class Recorder:
    """One for each pool process."""

    def __init__(self) -> None:
        config = settings.AGENDA
        self.recording: Recording | None = None
        self._limit = config.output_limit
        self._secrets = _own_secrets(config.secret_key, config.database_url, config.broker_url)
        self._used_at: float | None = None
        Loop("recorder", self._step, STORE_EVERY).start()

    def begin(self, execution_id: int) -> Recording:
        self.recording = Recording(execution_id, Output(self._limit, self._secrets))
        return self.recording

    def _step(self) -> float:
        if (recording := self.recording) and recording.store():
            self._used_at = time.monotonic()
        elif self._used_at and time.monotonic() - self._used_at > _IDLE_CONNECTION:
            self._used_at = None
            drop_connection()
        return STORE_EVERY if recording or self._used_at else _IDLE_LOOK_EVERY


def _own_secrets(key: str, *urls: str) -> tuple[str, ...]:
    # A password only as a URL has it: on its own it may well be an everyday word.
    credentials = [f"{parts.username}:{parts.password}@" for parts in map(urlsplit, urls) if parts.password]
    return (key, *credentials)
