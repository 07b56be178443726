"""APScheduler 3 with its SQLAlchemy store and a pool of threads."""

import json
import signal

from benchmarks.systems.python_peer import PythonPeer
from benchmarks.systems.system import PEER_PYTHON, PROGRAMS

_PROGRAM = (PEER_PYTHON, PROGRAMS / "apscheduler_peer.py")


class APScheduler(PythonPeer):
    name = package = "apscheduler"
    title = "APScheduler"
    pools = ("10 threads", "1 thread", "50 threads")
    tables = ("apscheduler_jobs",)

    def install(self):
        self.run(*_PROGRAM, "install")

    def start(self):
        self.launch("node", *_PROGRAM, "run", self.workers).wait_for_log("started")

    def write(self, dues):
        self.run(*_PROGRAM, "write", input=json.dumps(dues))
        if node := self.processes.get("node"):
            node.signal(signal.SIGUSR1)

    def discard_backlog(self):
        self.sql("DELETE FROM apscheduler_jobs WHERE id NOT LIKE 'idle-%'")

    def notice(self, jobs):
        return 1.2 + jobs / 10_000
