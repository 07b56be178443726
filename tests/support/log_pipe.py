"""The reader of a process's log, such as journald or a container runtime, which a test can stall."""

import os
import threading
from contextlib import suppress
from pathlib import Path

_FILLER = b"\n" * 4096


class LogPipe:
    """Copies what is written to `inlet` into a file, until the last writer has ended."""

    def __init__(self, path):
        self._outlet, self.inlet = os.pipe()
        self._reading = threading.Event()
        self._reading.set()
        threading.Thread(target=self._copy, args=[Path(path)], daemon=True).start()

    def stall(self):
        """Stop reading, with the pipe already full."""
        self._reading.clear()
        # Opened anew, so that the process's own descriptor stays a blocking one.
        with suppress(OSError):
            filling = os.open(f"/proc/self/fd/{self._outlet}", os.O_WRONLY | os.O_NONBLOCK)
            try:
                while True:
                    os.write(filling, _FILLER)
            finally:
                os.close(filling)

    def resume(self):
        self._reading.set()

    def _copy(self, path):
        with path.open("ab", buffering=0) as log:
            while self._reading.wait() and (data := os.read(self._outlet, len(_FILLER))):
                log.write(data.replace(_FILLER, b""))
        outlet, self._outlet = self._outlet, None
        os.close(outlet)
