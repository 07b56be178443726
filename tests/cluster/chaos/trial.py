"""One chaos run: a cluster at work, the harm done to it, and the record of what came of that."""

import json
from contextlib import contextmanager, nullcontext, suppress
from datetime import UTC, datetime

from tests.cluster.chaos.checker import Record, Violation, check
from tests.cluster.chaos.request_server import RequestServer
from tests.cluster.chaos.workload import (
    BARE_HANDLER,
    CLIENTS_JOBS,
    COMPANIES,
    JOBS,
    SEMAPHORES,
    SHARED_SEMAPHORES,
)
from tests.cluster.replication import ReplicatedPostgres
from tests.cluster.rig import QUICK, Cluster
from tests.cluster.services import PgBouncer, RabbitMQ
from tests.support.servers import Postgres
from tests.support.waiting import wait_until

GUARDS = (
    "semaphores",
    "overlap",
    "isolation",
    "accounting",
    "closing",
    "finality",
    "holds",
    "waits",
    "tickets",
)
_SETTINGS = {
    **QUICK,
    "MULTI_TENANT_ENABLED": "true",
    "AGENDA_CONCURRENCY": 48,
    "AGENDA_PROCESSES": 8,
    "AGENDA_MISFIRE_GRACE": 5,
    "AGENDA_DRAIN_GRACE": 1,
    "AGENDA_JOB_MODULES": "tests.cluster.jobs,tests.cluster.chaos.labels,tests.cluster.chaos.shortcuts",
}
_LIVE = "SELECT COUNT(*) FROM orchestration_execution WHERE finished_at IS NULL"
_PAUSE = (
    "from scheduler_project import Scheduler; [Scheduler(slug).pause(own) for slug, own in {names}.items()]"
)
_CLIENT = "from tests.cluster.chaos import client; client.work({seed})"


@contextmanager
def working_cluster(without=(), jobs=JOBS, size=3, *, seed=0, rabbitmq=False, pgbouncer=False):
    settings = dict(_SETTINGS)
    if without:
        settings["AGENDA_JOB_MODULES"] += ",tests.cluster.chaos.mutations"
        settings["AGENDA_TEST_WITHOUT"] = ",".join(without)
    with (
        # PgBouncer would have to be told of a new primary.
        Postgres() if pgbouncer else ReplicatedPostgres() as postgres,
        RabbitMQ() if rabbitmq else nullcontext() as broker,
        PgBouncer(postgres) if pgbouncer else nullcontext() as pooler,
        # Behind PgBouncer the servers also race to migrate, which takes a lock.
        Cluster(postgres, size, broker=broker, pooler=pooler, migrated=not pooler, **settings) as cluster,
        RequestServer(cluster.evidence) as requests,
    ):
        for server in cluster.servers:
            server.piped = True
        cluster.start().site.apply(_job_file(cluster, list(map(requests.aim, jobs))))
        if {job["name"] for job in jobs} >= {job["name"] for job in CLIENTS_JOBS}:
            cluster.client = cluster.site.start("manage", "shell", "-c", _CLIENT.format(seed=seed))
        wait_until(cluster.evidence.traces, message=cluster.site.logs)
        yield cluster


def _job_file(cluster, jobs):
    tags = {server.name[-1].upper(): server.name for server in cluster.servers}
    companies = {
        slug: {"tags": tags, "semaphores": SEMAPHORES, "concurrency": limit, "jobs": []}
        for slug, limit in COMPANIES.items()
    }
    for job in map(dict, jobs):
        companies[job.pop("company", "default")]["jobs"].append(job)
    return json.dumps({"shared": {"semaphores": SHARED_SEMAPHORES}, "companies": companies})


def conclude(cluster, jobs=JOBS, patience=180):
    """With every fault repaired: see that all servers work again, stop the triggers, and check the record."""
    for name in ("client", BARE_HANDLER, *(job["name"] for job in jobs)):
        cluster.evidence.release(name)
    if cluster.client:
        cluster.client.wait_until(lambda: cluster.evidence.notes("client-settled"), patience)
    idle = _idle_servers(cluster, patience)
    anchors = cluster.site.query(
        "SELECT c.slug, j.name, t.anchor FROM triggers_trigger t JOIN triggers_job j ON j.id = t.job_id "
        "JOIN executors_company c ON c.id = j.company_id"
    )
    until = datetime.now(UTC)
    names = {}
    for row in anchors:
        names.setdefault(row["slug"], []).append(row["name"])
    cluster.site.cli("manage", "shell", "-c", _PAUSE.format(names=names))
    # The triggers stay off, and the rows that the pause would hold go on.
    cluster.site.query("UPDATE triggers_job SET paused = false")
    _let_it_finish(cluster, patience)
    record = record_of(cluster, jobs, {row["name"]: (row["anchor"], until) for row in anchors})
    return record, [*check(record), *(Violation("stuck", f"{name} runs nothing any more") for name in idle)]


def record_of(cluster, jobs, slots):
    return Record(
        jobs={job["name"]: job for job in jobs} | {BARE_HANDLER: {}},
        semaphores=SEMAPHORES | SHARED_SEMAPHORES,
        companies={slug: limit for slug, limit in COMPANIES.items() if limit},
        slots=slots,
        traces=cluster.evidence.traces(),
        freezes=cluster.evidence.freezes(),
        closures=cluster.evidence.closures(),
        calls=cluster.evidence.calls(),
        approvals=cluster.evidence.approvals(),
        rows={row["id"]: row for row in cluster.history()},
    )


def _let_it_finish(cluster, patience):
    """For as long as it makes progress. The checker names what is left."""

    def live():
        return cluster.site.query(_LIVE)[0]["count"]

    with suppress(AssertionError):
        while left := live():
            wait_until(lambda: live() < left, patience, interval=0.5)


def _idle_servers(cluster, patience):
    sql = "SELECT DISTINCT executor_name FROM orchestration_execution WHERE id > %s AND status = 'SUCCESS'"
    newest = cluster.newest_id()

    def idle():
        working = {row["executor_name"] for row in cluster.site.query(sql, [newest])}
        return {server.name for server in cluster.servers} - working

    with suppress(AssertionError):
        wait_until(lambda: not idle(), patience, interval=0.5)
    return sorted(idle())
