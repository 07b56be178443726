"""How soon a trigger that has just been saved takes effect."""

import json
import math
import sys
import time

from benchmarks.stamps import percentile
from benchmarks.systems.system import PROGRAMS

SAVES_A_RUN = 7


def saved(bench):
    with bench.installed() as agenda:
        bench.warm_up(agenda)
        agenda.stamps.forget()
        began = json.loads(
            agenda.run(sys.executable, PROGRAMS / "agenda_saver.py", str(bench.runs * SAVES_A_RUN))
        )
        agenda.stamps.wait_for(began, time.time() + bench.cap)
        delays = [agenda.stamps.started.get(name, math.inf) - moment for name, moment in began.items()]
        runs = []
        for first in range(0, len(delays), SAVES_A_RUN):
            own = delays[first : first + SAVES_A_RUN]
            runs.append({"p50": percentile(own, 0.5), "worst": max(own), "cap": bench.cap})
            bench.record("saved", agenda, runs)
