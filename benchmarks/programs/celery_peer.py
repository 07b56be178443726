"""The Celery app of both Celery peers. With Django's settings it is django-celery-beat, else RedBeat."""

import os

from celery import Celery
from peer_jobs import work

app = Celery("peer", broker=os.environ["BENCH_REDIS"])
app.conf.update(
    # Both sleep until the next entry is due, so this only bounds how soon they see a change.
    beat_max_loop_interval=1,
    worker_prefetch_multiplier=64,
    worker_enable_remote_control=False,
    worker_disable_rate_limits=True,
    result_expires=None,
)
if "DJANGO_SETTINGS_MODULE" in os.environ:
    app.conf.update(
        beat_scheduler="django_celery_beat.schedulers:DatabaseScheduler",
        result_backend="django-db",
        CELERY_DB_REUSE_MAX=10**8,  # Or Celery reconnects around every task.
    )
else:
    app.conf.update(
        beat_scheduler="redbeat.RedBeatScheduler",
        redbeat_redis_url=os.environ["BENCH_REDIS"],
        redbeat_lock_timeout=3600,  # It is renewed between ticks, and a whole burst is one tick.
        task_ignore_result=True,
    )

app.task(name="stamp")(work)
