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
        agenda.write(dict.fromkeys(waiters, int(time.time())))
        wait_until(lambda: agenda.sql(_IN_A_WAIT) == [(len(waiters),)], 300, "not all have begun to wait")
        agenda.settle("orchestration_execution")
        time.sleep(_SETTLE_SECONDS)
        bench.beside_plain("wait-for", agenda, burst, lambda _: {"waiters": agenda.sql(_IN_A_WAIT)[0][0]})
