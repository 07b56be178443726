"""Schedules COUNT one-offs, `together` or else `singly`, and prints what the workload measures them by."""

import json
import random
import sys
import time
from datetime import UTC, datetime, timedelta

from scheduler_project import Scheduler


def together(count):
    """The seconds that it took, from making the arguments to the commit."""
    scheduler, began, tomorrow = Scheduler(), time.monotonic(), datetime.now(UTC) + timedelta(days=1)
    runs = (
        {"params": {"name": f"user-{n}"}, "at": tomorrow + timedelta(seconds=n), "key": f"user:{n}"}
        for n in range(count)
    )
    scheduler.run_many("stamp_as", runs)
    return time.monotonic() - began


def singly(count):
    """When each is due. They are out of step with Beat's sleep, and with each other."""
    scheduler, dues, due = Scheduler(), {}, time.time() + 2
    for number in range(count):
        name, due = f"one-off-{number}", due + random.uniform(0.3, 0.5)
        scheduler.run("stamp_as", {"name": name}, at=datetime.fromtimestamp(due, UTC), key=name)
        dues[name] = due
    return dues


print(json.dumps({"together": together, "singly": singly}[sys.argv[1]](int(sys.argv[2]))))
