"""An installation of Agenda in a temporary folder, driven as an operator would: by its command line."""

import json
import shutil
import sqlite3
import subprocess
import sys
import textwrap
import uuid
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path

import httpx
import psycopg
from psycopg.rows import dict_row

from scheduler_project.config.loading import DATABASE_FILE
from tests.support import fork_server
from tests.support.environment import SECRET_KEY, clean_environment
from tests.support.janitor import temporary_folder
from tests.support.migrated import postgres_template, sqlite_template
from tests.support.ports import free_port
from tests.support.processes import Process
from tests.support.servers import Redis

PROGRAMS = Path(sys.executable).parent
_run_afresh = partial(subprocess.run, capture_output=True, text=True)


class Site:
    """On SQLite and the filesystem broker or, given a running `postgres`, on a new database there and Redis.

    `env` is the environment of all that it starts; change it freely. As a keyword, None unsets a variable.
    """

    # Whether `agenda` comes from the `fork_server`. The tests turn it on. The benchmarks time a real start.
    forks = False

    def __init__(self, postgres=None, *, redis=None, migrated=True, **env):
        self._prepare("server-a", temporary_folder("site"))
        self._cleanup.callback(shutil.rmtree, self.folder, ignore_errors=True)
        self.postgres, self.redis, self._readers = postgres, redis, {}
        template = self.admin_password = None
        if migrated:
            template, self.admin_password = postgres_template(postgres) if postgres else sqlite_template()
        self.database_url = self.broker_url = None
        if postgres:
            self.redis = redis or self._cleanup.enter_context(Redis())
            self.database_url, self.broker_url = postgres.new_database(template), self.redis.url
            self._cleanup.callback(self._drop_database)
        elif template:
            self.home.mkdir(mode=0o700)
            shutil.copy(template, self.home / DATABASE_FILE)
        self._sqlite_file = self.home / DATABASE_FILE
        shared = {
            "DATABASE_URL": self.database_url,
            "BROKER_URL": self.broker_url,
            "AGENDA_SECRET_KEY": SECRET_KEY,
            "AGENDA_TIMEZONE": "UTC",
            "READYZ_DRAIN_DELAY_SEC": 1,
            "AGENDA_CONCURRENCY": 2,
        }
        self.env = _merged(clean_environment(), shared, self._identity(), env)

    def server(self, name, **env):
        """Another server on the same folder, database and broker. On PostgreSQL this turns HA on for all."""
        if self.postgres:
            self.env.setdefault("AGENDA_HA_ENABLED", "true")
        other = object.__new__(Site)
        vars(other).update(vars(self))
        other._prepare(name, self.folder)
        other.home = self.folder / f".agenda-{name}"
        storage = {} if self.postgres else {"DATABASE_URL": f"sqlite:///{self._sqlite_file}"}
        other.env = _merged(self.env, storage, other._identity(), env)
        self._servers.append(self._cleanup.enter_context(other))
        return other

    def write(self, name, text):
        """Write a file, dedented, into the working folder, from where `job_modules` are imported too."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def cli(self, *args, check=True, input="", timeout=120, **env):
        """Run `agenda ARGS` to its end. With `check`, a status other than 0 fails the test."""
        run = fork_server.run if self._is_forked(self.program) else _run_afresh
        command = [self.program, *map(str, args)]
        done = run(command, cwd=self.folder, env=_merged(self.env, env), input=input, timeout=timeout)
        assert not check or done.returncode == 0, (
            f"agenda {args}: {done.returncode}\n{done.stdout}{done.stderr}"
        )
        return done

    def json(self, *args, **env):
        return json.loads(self.cli(*args, "--json", **env).stdout)

    def apply(self, yaml_text, *args, **options):
        return self.cli("apply", self.write("jobs.yaml", yaml_text).name, *args, **options)

    def start(self, *args, program=None, piped=False, **env):
        """Start `agenda ARGS`, or another `program` such as "celery", and return at once."""
        log = self.folder / "logs" / f"{self.name}-{len(self.processes) + 1}.log"
        log.parent.mkdir(exist_ok=True)
        command = [PROGRAMS / program if program else self.program, *args]
        popen = fork_server.Forked if self._is_forked(command[0]) else subprocess.Popen
        process = Process(command, log, piped=piped, popen=popen, cwd=self.folder, env=_merged(self.env, env))
        self.processes.append(process)
        self._cleanup.callback(process.close)
        return process

    def up(self, **env):
        """Start `agenda up`, and wait until its web server and its worker are ready."""
        return self.wait_for_worker(self.wait_for_web(self.start("up", **env)))

    def wait_for_web(self, process, timeout=90):
        process.wait_until(lambda: self.status("/readyz") == 200, timeout, "the web server is not ready")
        return process

    def wait_for_worker(self, process, timeout=90):
        process.wait_until(
            lambda: self.status("/readyz", self.health_port) == 200, timeout, "the worker is not ready"
        )
        return process

    def get(self, path, port=None, **options):
        """GET from the web server, or from `site.health_port`."""
        url = f"http://127.0.0.1:{port or self.port}{path}"
        # No TLS here, and loading the certificate store would cost more than the request.
        return httpx.get(url, **{"timeout": 30, "verify": False, "trust_env": False, **options})

    def status(self, path, port=None):
        """The status of a GET, or None when nothing answers."""
        try:
            return self.get(path, port).status_code
        except httpx.TransportError:
            return None

    def query(self, sql, parameters=()):
        """Rows as dicts, straight from the database. The placeholder is %s on both storages."""
        if not self.postgres:
            with closing(sqlite3.connect(self._sqlite_file, timeout=60, isolation_level=None)) as connection:
                connection.row_factory = sqlite3.Row
                rows = connection.execute(sql.replace("%s", "?") if parameters else sql, parameters)
                return [dict(row) for row in rows]
        if sql.lstrip().startswith("SELECT"):
            return self._read(sql, parameters or None)
        with self._connect() as connection:
            cursor = connection.execute(sql, parameters or None)
            return cursor.fetchall() if cursor.description else []

    def logs(self, last=20_000):
        if self._logs_at_close is not None:
            return self._logs_at_close
        own = [f"--- {self.name}: {process}\n{process.log[-last:]}" for process in self.processes]
        return "\n".join([*own, *(server.logs(last) for server in self._servers)])

    def close(self):
        with self._cleanup:
            # A test's failure is reported only after its `with` blocks have ended, and the files are gone.
            self._logs_at_close = self.logs()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def _connect(self):
        options = {"autocommit": True, "row_factory": dict_row, "prepare_threshold": None}
        return psycopg.connect(self.database_url, **options)

    def _read(self, sql, parameters):
        """Over a kept connection, since tests poll, and the server starts a process for each new one."""
        if reader := self._readers.get(self.database_url):
            with suppress(psycopg.OperationalError):  # The test may have restarted the server.
                return reader.execute(sql, parameters).fetchall()
        reader = self._readers[self.database_url] = self._connect()
        self._cleanup.callback(reader.close)
        return reader.execute(sql, parameters).fetchall()

    def _is_forked(self, program):
        return self.forks and program == PROGRAMS / "agenda"

    def _prepare(self, name, folder):
        self.name, self.folder, self.home = name, folder, folder / ".agenda"
        self.program = PROGRAMS / "agenda"
        self.uuid = uuid.uuid4()
        self.port, self.health_port = free_port(), free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.processes, self._servers, self._cleanup = [], [], ExitStack()
        self._logs_at_close = None

    def _identity(self):
        return {
            "AGENDA_HOME": self.home,
            "AGENDA_EXECUTOR_NAME": self.name,
            "AGENDA_EXECUTOR_UUID": self.uuid,
            "SERVER_ADDRESS": f"127.0.0.1:{self.port}",
            "HEALTH_PORT": self.health_port,
        }

    def _drop_database(self):
        if self.postgres.process.running:
            self.postgres.thaw()
            self.postgres.drop_database(self.database_url)


def _merged(*environments):
    merged = {name: value for environment in environments for name, value in environment.items()}
    return {name: str(value) for name, value in merged.items() if value is not None}
