"""What follows a run that a real shutdown interrupts. For isolation, see tests/cluster/test_faults.py."""

import signal

from tests.support.receivers import Webhook
from tests.support.remote import Remote
from tests.support.waiting import wait_until

ENDS_THE_SECOND_TIME = '[ "$JOB_ATTEMPT" = 2 ] || sleep 600'


def test_after_the_restart_it_is_retried_or_else_is_a_dead_letter_that_alerts(make_site):
    site = make_site(AGENDA_DRAIN_GRACE=1, AGENDA_STOP_GRACE=1)
    jobs = [
        {"name": "retried", "command": ENDS_THE_SECOND_TIME, "retries": {"attempts": 2, "delay": 0}},
        {"name": "once", "command": ENDS_THE_SECOND_TIME},
    ]
    with Remote(site) as scheduler, Webhook() as hook:
        scheduler.set_secret("hook", hook.url)
        scheduler.apply({"jobs": jobs, "alerts": [{"to": {"secret": "hook"}, "events": ["failed"]}]})
        worker = site.start("worker")
        retried, once = (scheduler.when(scheduler.run(job["name"]).id, "RUNNING").id for job in jobs)
        worker.signal(signal.SIGTERM)
        assert worker.wait() == 0

        site.start("up", "--no-web")
        last = scheduler.wait(retried, timeout=90)
        assert (last.status, last.cause, last.previous) == ("SUCCESS", "retry", retried)
        assert [(one.id, one.reason_code) for one in scheduler.dead_letters()] == [(once, "shutdown")]
        [alert] = wait_until(lambda: hook.received)
        assert "once" in alert["title"]
        assert "shutting down" in alert["message"]
