"""Several servers on one machine, each with a link to the database and to the broker that can be cut."""

import json
from contextlib import ExitStack
from pathlib import Path

import psutil
import psycopg

from tests.cluster.evidence import Evidence
from tests.support.proxy import Proxies
from tests.support.site import Site
from tests.support.waiting import wait_until
from tests.support.worker import helper_of, pool_of

ROOT = Path(__file__).parents[2]
# Scaled down, but wide enough that a loaded machine is not taken for a dead one.
QUICK = {
    "AGENDA_PING_INTERVAL": 0.5,
    "AGENDA_HANDOVER_AFTER": 3,
    "AGENDA_OFFLINE_AFTER": 8,
    "AGENDA_SYNC_INTERVAL": 1,
    "AGENDA_STOP_GRACE": 2,
}
# Nothing that a test waits for may depend on the ping.
HARDLY_PINGING = {
    "AGENDA_PING_INTERVAL": "1h",
    "AGENDA_HANDOVER_AFTER": "2h",
    "AGENDA_OFFLINE_AFTER": "2h",
    "AGENDA_SYNC_INTERVAL": 1,
}


class Server:
    """One machine. `process` is its `agenda up`."""

    def __init__(self, site, database_link, broker_link):
        self.site, self.name = site, site.name
        self.database_link, self.broker_link = database_link, broker_link
        self.process = None
        # Whether its log goes through `process.log_pipe`, from its next start.
        self.piped = False

    def step_clock(self, seconds):
        """Needs the job module `tests.cluster.clock`."""
        link, draft = self.site.folder / f"clock-{self.name}", self.site.folder / "clock-draft"
        draft.symlink_to(str(seconds))
        draft.replace(link)

    def start(self, **env):
        self.process = self.site.start("up", "--no-web", piped=self.piped, **env)
        return self

    def is_ready(self):
        return self.site.status("/readyz", self.site.health_port) == 200

    def wait_until_ready(self):
        self.site.wait_for_worker(self.process, timeout=180)
        return self

    def role(self, name):
        """The worker's or Beat's main process, or None."""
        try:
            return self.process.child(name)
        except psutil.Error:
            return None

    def helper(self, name):
        """The worker's "event loop", "fork server" or "lifeline", or None."""
        return helper_of(self.role("worker"), name)

    def pool(self):
        return pool_of(self.role("worker"))


class Cluster(ExitStack):
    """`servers` are named server-a, server-b and so on. `site` is for the command line and for queries."""

    def __init__(self, postgres, size, *, links=True, broker=None, pooler=None, migrated=True, **env):
        super().__init__()
        settings = {"PYTHONPATH": ROOT, "AGENDA_JOB_MODULES": "tests.cluster.jobs", **env}
        self.site = self.enter_context(Site(postgres, redis=broker, migrated=migrated, **settings))
        self.postgres, self.broker = postgres, self.site.redis
        if pooler:
            url = pooler.url_for(self.site.database_url)
            self.site.env |= {"DATABASE_URL": url, "AGENDA_PREPARED_STATEMENTS": "false"}
        self.evidence = Evidence(self.site.folder / Evidence.NAME)
        # In a chaos run, the process of `tests.cluster.chaos.client`.
        self.client = None
        self.servers = [self._add(f"server-{letter}", links) for letter in "abcdefgh"[:size]]

    def start(self):
        """Starts together those that are not running."""
        for server in self.servers:
            if not (server.process and server.process.running):
                server.start()
        for server in self.servers:
            server.wait_until_ready()
        return self

    def apply(self, *jobs, prune=False, **document):
        """Binds the tag A to server-a, and so on."""
        tags = {server.name[-1].upper(): server.name for server in self.servers}
        text = json.dumps({"tags": tags, "jobs": jobs, **document})
        self.site.apply(text, *(["--prune"] if prune else []))

    def history(self, job=None, **equal):
        """Oldest first, as the table has them."""
        equal |= {"job_name": job} if job else {}
        conditions = "".join(f" AND {column} = %s" for column in equal)
        sql = f"SELECT * FROM orchestration_execution WHERE true{conditions} ORDER BY id"
        return self.site.query(sql, list(equal.values()))

    def wait_for(self, job, *, after=0, timeout=90, **equal):
        """The job's first execution above the id `after` that has these values."""
        return wait_until(
            lambda: next((row for row in self.history(job, **equal) if row["id"] > after), None),
            timeout,
            lambda: f"no execution of {job} has {equal}:\n{self._summary(job)}",
            interval=0.2,
        )

    def wait_for_trace(self, job, **equal):
        """The job's first start that has these values, as its own code told of it."""

        def found():
            traces = self.evidence.traces(job)
            return next((t for t in traces if all(getattr(t, key) == equal[key] for key in equal)), None)

        return wait_until(found, 90, lambda: f"{job} has not started with {equal}:\n{self._summary(job)}")

    def next_success(self, job, **equal):
        return self.wait_for(job, after=self.newest_id(), status="SUCCESS", **equal)

    def connect(self):
        """A connection whose transaction, and locks, last until its block ends."""
        return psycopg.connect(self.site.database_url)

    def newest_id(self):
        return self.site.query("SELECT COALESCE(MAX(id), 0) AS id FROM orchestration_execution")[0]["id"]

    def available(self):
        sql = """SELECT name FROM executors_executor
                 WHERE responsive_until > now() AND consuming AND NOT draining AND NOT maintenance"""
        return {row["name"] for row in self.site.query(sql)}

    def primary(self):
        sql = "SELECT x.name FROM executors_company c JOIN executors_executor x ON x.id = c.primary_id"
        return next((row["name"] for row in self.site.query(sql)), None)

    def _add(self, name, links):
        site, proxies = self.site.server(name), {}
        for variable in ("DATABASE_URL", "BROKER_URL") if links else ():
            proxies[variable] = self.enter_context(Proxies(site.env[variable]))
            site.env[variable] = proxies[variable].url
        site.env["DATABASE_URL"] += f"?application_name={name}"
        return Server(site, proxies.get("DATABASE_URL"), proxies.get("BROKER_URL"))

    def _summary(self, job):
        columns = ("id", "scheduled_at", "attempt", "status", "reason", "executor_name")
        return "\n".join(" ".join(str(row[column]) for column in columns) for row in self.history(job)[-15:])
