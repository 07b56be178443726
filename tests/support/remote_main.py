"""The other end of `remote`: for each line, it calls a method of `Scheduler`. It runs as a script."""

import json
import sys

from pydantic_core import to_json

from scheduler_project import Refused, Scheduler

for line in sys.stdin:
    method, args, keys = json.loads(line)
    try:
        answer = [getattr(Scheduler(), method)(*args, **keys), None]
    except Refused as error:
        answer = [None, str(error)]
    print(to_json(answer).decode(), flush=True)
