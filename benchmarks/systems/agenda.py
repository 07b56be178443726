"""Agenda as one server of a cluster, with its default settings."""

import time
from importlib import metadata

from benchmarks.systems.system import DAY, IDLE, PROGRAMS, System, columns_of
from tests.cluster.rig import Cluster
from tests.support.site import Site

# In place of a pool, which for Agenda is its `concurrency`.
DEFAULT = "default settings"

_JOBS = """
INSERT INTO triggers_job (company_id, name, description, kind, target, options, params, tags,
    fallback_to_primary, overlap, when_full, max_attempts, retry_delay, rerun_if_lost, paused,
    declared_in_code, created_at)
SELECT {company}, wanted.name, '', 'python', 'stamp', '{{}}', '{{}}', '[]',
    true, 'forbid', 'abort', 1, 30, false, false, false, now()
FROM {wanted} ON CONFLICT DO NOTHING
"""
_TRIGGERS = """
INSERT INTO triggers_trigger (job_id, name, position, cron, every, anchor, timezone, on_closed_day, spread,
    shift, misfire, tags, params, paused, declared_in_code, state, error, next_fire_at)
SELECT j.id, '', 0, '', 86400, to_timestamp(due), 'UTC', 'skip', '0',
    0, 'run_once', '[]', '{{}}', false, false, 'NORMAL', '', to_timestamp(due)
FROM {wanted} JOIN triggers_job j ON j.company_id = {company} AND j.name = wanted.name
WHERE NOT EXISTS (SELECT FROM triggers_trigger WHERE job_id = j.id) ORDER BY j.id
"""
_MOVE = """
UPDATE triggers_trigger t SET anchor = to_timestamp(due), next_fire_at = to_timestamp(due)
FROM {wanted} JOIN triggers_job j ON j.company_id = {company} AND j.name = wanted.name WHERE t.job_id = j.id
"""
_GIVEN = "unnest(%(names)s::text[], %(dues)s::bigint[], %(companies)s::bigint[]) wanted (name, due, company)"


class Agenda(System):
    name = "agenda"
    title = "Agenda"
    pools = (DEFAULT,)
    light_workers = "places"
    tables = ("triggers_job", "triggers_trigger")
    most_idle = 1_000_000

    def __init__(self, *arguments, **settings):
        super().__init__(*arguments)
        self._settings = settings
        # The jobs that belong to another company than the default one, as {name: the company's id}.
        self.owners = {}

    def new_database(self):
        self.site = self.cleanup.enter_context(Site(self.postgres, redis=self.redis, **self._environment()))
        return self.site.database_url

    def _environment(self):
        return {
            "AGENDA_HA_ENABLED": "true",
            "AGENDA_CONCURRENCY": None if self.pool == DEFAULT else self.workers,
            "AGENDA_JOB_MODULES": "agenda_jobs",
            "BENCH_STAMPS": self.stamps.path,
            "PYTHONPATH": PROGRAMS,
            **self._settings,
        }

    def install(self):
        self.company = self.add_company("default")

    def environment(self):
        return self.site.env

    def start(self):
        worker = self.launch("worker", self.site.program, "worker")
        self.start_beat()
        self.site.wait_for_worker(worker)

    def start_beat(self):
        return self.launch("beat", self.site.program, "beat")

    def start_web(self):
        self.site.wait_for_web(self.launch("web", self.site.program, "web"))

    def add_company(self, slug):
        [(company,)] = self.sql(
            "INSERT INTO executors_company (slug, name) VALUES (%(slug)s, '') "
            "ON CONFLICT (slug) DO UPDATE SET name = '' RETURNING id",
            slug=slug,
        )
        return company

    def write(self, dues):
        companies = [self.owners.get(name, self.company) for name in dues]
        with self.database.transaction():
            for statement in (_JOBS, _MOVE, _TRIGGERS):
                filled = statement.format(wanted=_GIVEN, company="wanted.company")
                self.sql(filled, companies=companies, **columns_of(dues))

    def write_idle(self, first, end, earliest):
        for statement in (_JOBS, _TRIGGERS):
            filled = statement.format(wanted=IDLE, company=self.company)
            self.sql(filled, first=first, end=end, earliest=earliest)

    def define(self, names):
        """Make these jobs without letting them fire, so that a workload can edit them first."""
        self.write(dict.fromkeys(names, int(time.time()) + DAY // 2))

    def discard_backlog(self):
        self.sql("DELETE FROM orchestration_execution WHERE finished_at IS NULL")
        self.sql(
            "UPDATE triggers_trigger SET next_fire_at = anchor + '1 day' WHERE anchor < now() + '1 hour'"
        )

    def notice(self, jobs):
        return 0.5 + jobs / 10_000 + self.lead(jobs)

    def lead(self, jobs):
        return min(jobs / 10_000, 1)

    def history_bytes(self):
        [(size,)] = self.sql("SELECT pg_total_relation_size('orchestration_execution')")
        return size

    def version(self):
        return metadata.version("agenda-scheduler")


class AgendaUp(Agenda):
    """The whole of `agenda up`: the supervisor, the web server, the worker and Beat."""

    def start(self):
        self.site.wait_for_worker(self.site.wait_for_web(self.launch("up", self.site.program, "up")))


class AgendaCluster(Agenda):
    """Three servers, each an `agenda up` without the web server."""

    def new_database(self):
        cluster = Cluster(self.postgres, 3, links=False, broker=self.redis, **self._environment())
        self.cluster = self.cleanup.enter_context(cluster)
        self.site = cluster.site
        return self.site.database_url

    def start(self):
        self.processes = {server.name: server.process for server in self.cluster.start().servers}
