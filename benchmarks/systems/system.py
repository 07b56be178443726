"""What the workloads ask of every scheduler. Each job has one trigger, which repeats daily."""

import shutil
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

import psycopg

from benchmarks.stamps import Stamps
from tests.support.environment import clean_environment
from tests.support.janitor import temporary_folder
from tests.support.processes import Process
from tests.support.servers import Redis

ROOT = Path(__file__).parents[2]
PROGRAMS = ROOT / "benchmarks/programs"
PEER_PYTHON = ROOT / ".venv/peers/bin/python"
DAY = 86400


class System:
    name: str
    title: str
    # The pools that `tuning` tries, as in "50 threads". The first is used until it has run.
    pools: tuple[str, ...]
    # What its workers are when each of a thousand waiting jobs has one.
    light_workers = "threads"
    # The tables that hold jobs and triggers.
    tables = ()
    most_idle = 100_000
    warm_up_jobs = 200

    def __init__(self, postgres, pool):
        self.postgres, self.pool = postgres, pool
        # For its processes, besides those of `environment`.
        self.variables = {}
        self.processes = {}
        # The benchmark's own processes, which count neither as the system's nor as another program's.
        self.instruments = []
        self.idle = 0
        # Grows when `notice` turns out too short.
        self.slowness = 1
        self.cleanup = ExitStack()
        self.folder = temporary_folder("bench")
        self.cleanup.callback(shutil.rmtree, self.folder, ignore_errors=True)
        self.stamps = Stamps(self.folder / "stamps")

    def __enter__(self):
        with self.cleanup:
            self.redis = self.cleanup.enter_context(Redis())
            self.database = self.cleanup.enter_context(psycopg.connect(self.new_database(), autocommit=True))
            # Fixtures are consistent as written, and checking a million foreign keys takes long.
            self.sql("SET session_replication_role = replica")
            self.cleanup.callback(self.stop)
            self.install()
            self.cleanup = self.cleanup.pop_all()
        return self

    def __exit__(self, *exception):
        self.cleanup.close()

    @property
    def workers(self):
        return int(self.pool.split()[0])

    def new_database(self):
        url = self.postgres.new_database()
        self.cleanup.callback(self.postgres.drop_database, url)
        return url

    def install(self):
        """Make its tables."""

    def start(self):
        raise NotImplementedError

    def write(self, dues):
        """Make or move these jobs, given as {name: when it is next due}. The last is seen last."""
        raise NotImplementedError

    def discard_backlog(self):
        """With its processes stopped, forget whatever was due and has not run."""
        raise NotImplementedError

    def notice(self, jobs):
        """A first guess at the seconds that it needs to store and see that many jobs."""
        raise NotImplementedError

    def lead(self, jobs):
        """For how many seconds before they are due it works on that many jobs. That counts as their cost."""
        return 0

    def stop(self, *roles):
        for role in roles or list(self.processes):
            if process := self.processes.pop(role, None):
                process.close()

    def recover(self):
        self.stop()
        self.discard_backlog()
        self.start()

    def add_idle(self, total):
        """Bring the jobs that are not due for hours up to `total`."""
        self.write_idle(self.idle, total, int(time.time()) + DAY // 2)
        self.idle = total
        self.settle(*self.tables)

    def write_idle(self, first, end, earliest):
        self.write({f"idle-{number}": earliest + number % 3600 for number in range(first, end)})

    def analyze(self):
        """Jobs that have stood for a while would have statistics, and no dead rows from being moved."""
        if self.tables and not self.idle:
            self.sql(f"VACUUM ANALYZE {', '.join(self.tables)}")

    def settle(self, *tables):
        """Do now what PostgreSQL would otherwise do about a fixture in the middle of a measurement."""
        for table in tables:
            self.sql(f"VACUUM ANALYZE {table}")
        self.sql("CHECKPOINT")

    def sql(self, statement, **parameters):
        cursor = self.database.execute(statement, parameters or None, prepare=False)
        return cursor.fetchall() if cursor.description else []

    def logs(self):
        return "\n".join(f"--- {role}\n{process.log[-3000:]}" for role, process in self.processes.items())

    def environment(self):
        return {
            **clean_environment(),
            **self.variables,
            "BENCH_STAMPS": str(self.stamps.path),
            "BENCH_REDIS": self.redis.url,
            "PYTHONPATH": str(PROGRAMS),
            "PGHOST": self.database.info.host,
            "PGPORT": str(self.database.info.port),
            "PGUSER": self.database.info.user,
            "PGDATABASE": self.database.info.dbname,
        }

    def launch(self, role, *command):
        log = self.folder / f"{role}.log"
        log.unlink(missing_ok=True)
        self.processes[role] = Process(command, log, cwd=self.folder, env=self.environment())
        return self.processes[role]

    def run(self, *command, input=""):
        """Run a command to its end, and return what it printed."""
        options = {"cwd": self.folder, "env": self.environment(), "capture_output": True, "text": True}
        done = subprocess.run(command, input=input, timeout=300, **options)
        if done.returncode:
            raise RuntimeError(f"{command} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
        return done.stdout


# For SQL that writes jobs: a relation `wanted (name, due)`, from `columns_of` or from a range of numbers.
GIVEN = "unnest(%(names)s::text[], %(dues)s::bigint[]) wanted (name, due)"
IDLE = """(SELECT 'idle-' || n AS name, %(earliest)s::bigint + mod(n, 3600) AS due
           FROM generate_series(%(first)s::int, %(end)s::int - 1) n) wanted"""


def columns_of(dues):
    return {"names": list(dues), "dues": list(dues.values())}
