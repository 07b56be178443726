"""The two Celery Beat schedulers, each with one Beat and one worker."""

import json
from datetime import UTC, datetime

from benchmarks.systems.python_peer import PythonPeer
from benchmarks.systems.system import DAY, GIVEN, PEER_PYTHON, columns_of

_CELERY = (PEER_PYTHON, "-m", "celery", "--app", "celery_peer")
_POOLS = {"process": "solo", "processes": "prefork", "threads": "threads", "greenlets": "gevent"}


class CeleryPeer(PythonPeer):
    light_workers = "greenlets"

    def start_worker(self):
        # One process is the solo pool, which saves the pipe between the main process and a child.
        pool = ["--pool", _POOLS[self.pool.split()[1]], "--concurrency", self.workers]
        quiet = ["--without-gossip", "--without-mingle", "--without-heartbeat"]
        self.launch("worker", *_CELERY, "worker", *pool, *quiet).wait_for_log("[queues]")

    def start_beat(self):
        self.launch("beat", *_CELERY, "beat")


class DjangoCeleryBeat(CeleryPeer):
    name = package = title = "django-celery-beat"
    pools = ("2 processes", "1 process", "4 threads", "20 greenlets")
    tables = ("django_celery_beat_periodictask",)

    def environment(self):
        own = {"DJANGO_SETTINGS_MODULE": "celery_peer_settings", "BENCH_WORKERS": str(self.workers)}
        return super().environment() | own

    def install(self):
        self.run(PEER_PYTHON, "-m", "django", "migrate")
        self.sql("INSERT INTO django_celery_beat_intervalschedule (id, every, period) VALUES (1, 1, 'days')")

    def start(self):
        self.start_worker()

    def write(self, dues):
        # A Beat that saw the change would first save its own `last_run_at` over these.
        self.stop("beat")
        self._store(dues)
        self.start_beat()

    def write_idle(self, first, end, earliest):
        self.stop("beat")
        self._store({f"idle-{number}": earliest + number % 3600 for number in range(first, end)})

    def discard_backlog(self):
        self.redis.client().flushall()

    def notice(self, jobs):
        return 3 + (jobs + self.idle) / 4000

    def _store(self, dues):
        self.sql("DELETE FROM django_celery_beat_periodictask WHERE name NOT LIKE 'idle-%'")
        self.sql(
            f"""INSERT INTO django_celery_beat_periodictask (name, task, args, kwargs, headers, enabled,
                    one_off, last_run_at, total_run_count, date_changed, description, interval_id)
                SELECT name, 'stamp', json_build_array(name), '{{}}', '{{}}', true, false,
                    to_timestamp(due - {DAY}), 0, now(), '', 1 FROM {GIVEN}""",
            **columns_of(dues),
        )


class RedBeat(CeleryPeer):
    name = "redbeat"
    package = "celery-redbeat"
    title = "RedBeat"
    pools = ("1 process", "2 processes", "4 threads", "20 greenlets")

    def start(self):
        self.start_beat()
        self.start_worker()

    def write(self, dues):
        """The keys that an entry's `save` would write, in one round trip."""
        with self.redis.client() as client, client.pipeline(transaction=False) as pipe:
            for name, due in dues.items():
                pipe.hset(f"redbeat:{name}", mapping={"definition": _definition(name), "meta": _meta(due)})
            pipe.zadd("redbeat::schedule", {f"redbeat:{name}": due for name, due in dues.items()})
            pipe.execute()

    def discard_backlog(self):
        self.redis.client().flushall()
        idle, self.idle = self.idle, 0
        if idle:
            self.add_idle(idle)

    def notice(self, jobs):
        return 1.5 + jobs / 10_000


def _definition(name):
    schedule = {"__type__": "interval", "every": DAY, "relative": False}
    return json.dumps({"name": name, "task": "stamp", "args": [name], "schedule": schedule, "enabled": True})


def _meta(due):
    last = datetime.fromtimestamp(due - DAY, UTC)
    fields = {name: getattr(last, name) for name in ("year", "month", "day", "hour", "minute", "second")}
    return json.dumps({"last_run_at": {"__type__": "datetime", **fields, "timezone": "UTC"}})
