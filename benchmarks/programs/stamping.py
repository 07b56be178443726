"""All that a benchmark's job does: append its name and the time to a file."""

import os
import time

_file = os.open(os.environ["BENCH_STAMPS"], os.O_WRONLY | os.O_APPEND)


def stamp(name):
    os.write(_file, f"{name} {time.time()}\n".encode())
