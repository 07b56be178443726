"""A burst beside thousands of executions that wait for an approval or a file, and the same without them."""

import time

from benchmarks import volley
from benchmarks.bench import LARGE_BURST
from tests.support.waiting import wait_until

WAITERS = 5000

# Half wait for an approval. Each of the others has a pattern of its own, in a folder that has other files.
_GIVE_WAITS = """
UPDATE triggers_job SET wait_for = CASE WHEN mod(id, 2) = 0 THEN '{"approval": "operator"}'
    ELSE jsonb_build_object('file', %(folder)s::text || '/RET-' || id || '-*.txt') END
WHERE starts_with(name, 'waiter-')
"""
_IN_A_WAIT = (
    "SELECT count(*) FROM orchestration_execution WHERE status = 'PREPARING' AND wait_for IS NOT NULL"
)
_OTHER_FILES = 20
# For the first look at each pattern, which is not paced as later ones are.
_SETTLE_SECONDS = 3


def wait_for(bench):
    """The two cases take turns, since a tenth is less than the machine drifts from one minute to the next."""
    burst = volley.all_at_once(bench.size(LARGE_BURST))
    waiters = [f"waiter-{number}" for number in range(min(WAITERS, 5 * len(burst)))]
    with bench.installed() as agenda:
        folder = agenda.site.folder / "in"
        folder.mkdir()
        for number in range(_OTHER_FILES):
            (folder / f"other-{number}.txt").touch()
        agenda.define(waiters)
        agenda.sql(_GIVE_WAITS, folder=str(folder))
        bench.warm_up(agenda)
        runs = {"wait-for-none": [], "wait-for": []}
        for _ in range(bench.runs):
            for case, count in zip(runs, (0, len(waiters)), strict=True):
                _have_waiting(agenda, waiters[:count])
                bench.warm_up(agenda)  # The pool may have shrunk meanwhile.
                runs[case].append({**volley.fire(agenda, burst, bench.cap).figures(), "waiters": count})
                assert agenda.sql(_IN_A_WAIT) == [(count,)]
                bench.record(case, agenda, runs[case])


def _have_waiting(agenda, names):
    agenda.discard_backlog()
    if names:
        agenda.write(dict.fromkeys(names, int(time.time())))
        wait_until(lambda: agenda.sql(_IN_A_WAIT) == [(len(names),)], 300, "not all have begun to wait")
    agenda.settle("orchestration_execution")
    time.sleep(_SETTLE_SECONDS)
