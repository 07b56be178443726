"""Saves COUNT jobs, each due a moment later, and prints the time at which each save began."""

import json
import random
import sys
import time
from datetime import UTC, datetime

from scheduler_project import Scheduler

# A trigger that is already past when it is saved never fires.
MARGIN = 0.05


def save(scheduler, name, margin):
    began = time.time()
    at = datetime.fromtimestamp(began + margin, UTC)
    scheduler.save_job({"name": name, "python": "stamp", "triggers": [{"at": at.isoformat()}]})
    return began


def main(count):
    scheduler = Scheduler()
    save(scheduler, "warm-up", 86400)
    began = {}
    for number in range(count):
        time.sleep(random.uniform(0.3, 0.5))  # Out of step with Beat's sleep.
        began[f"saved-{number}"] = save(scheduler, f"saved-{number}", MARGIN)
    print(json.dumps(began))


main(int(sys.argv[1]))
