"""A `wait_for` check never outlives its worker, and the wait does."""

import signal

import pytest

from tests.end_to_end.test_waits import any_alive, pids_in
from tests.support.remote import Remote
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_a_check_ends_with_its_worker_and_the_next_one_tries_again(postgres_site, tmp_path, ending):
    site = postgres_site
    site.env["AGENDA_DRAIN_GRACE"] = "1h"
    worker = site.wait_for_worker(site.start("worker"))
    check = "test -e ready || { setsid sleep 300 & echo $$ $! > pids; wait; false; }"
    job = {
        "name": "a",
        "command": "true",
        "cwd": str(tmp_path),
        "wait_for": {"check": check, "timeout": "10m"},
    }
    with Remote(site) as remote:
        remote.save_job(job)
        key = remote.run("a").id
        pids = pids_in(tmp_path / "pids", 2)
        worker.signal(ending)
        wait_until(lambda: not (worker.running or any_alive(pids)))
        (tmp_path / "ready").touch()
        site.start("worker")
        assert remote.when(key).status == "SUCCESS"
