"""The file in which jobs note when their own code began."""

import math
import time


class Stamps:
    def __init__(self, path):
        self.path = path
        path.touch()
        self._position = 0
        self.started = {}
        self.doubled = 0

    def read(self):
        """Take in the whole lines that have come since the last call."""
        with self.path.open("rb") as file:
            file.seek(self._position)
            text = file.read()
        text = text[: text.rfind(b"\n") + 1]
        self._position += len(text)
        for line in text.decode().splitlines():
            name, moment = line.split()
            self.doubled += name in self.started
            self.started.setdefault(name, float(moment))

    def forget(self):
        self.read()
        self.started, self.doubled = {}, 0

    def wait_for(self, names, deadline):
        """Whether all of them have started by the deadline."""
        while True:
            self.read()
            if len(self.started) >= len(names) and all(name in self.started for name in names):
                return True
            if time.time() > deadline:
                return False
            time.sleep(0.05)


def percentile(values, share):
    """By nearest rank, so that the infinite lateness of a job that never started stays infinite."""
    return sorted(values)[math.ceil(len(values) * share) - 1]
