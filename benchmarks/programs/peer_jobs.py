"""What a Python peer's job does, by the first word of its name."""

import os
import subprocess
from http.client import HTTPConnection

from stamping import stamp


def work(name):
    if name.startswith("requests-"):
        connection = HTTPConnection(os.environ["BENCH_URL"].removeprefix("http://"))
        connection.request("GET", f"/{name}")
        connection.getresponse().read()
    elif name.startswith("commands-"):
        subprocess.run(["/bin/sh", "-c", os.environ["BENCH_COMMAND"]], env={"JOB_NAME": name}, check=True)
    else:
        stamp(name)
