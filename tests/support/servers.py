"""Private PostgreSQL and Redis servers on loopback. `with Postgres() as server:` starts and removes one."""

import itertools
import os
import pwd
import shutil
import signal
import subprocess
from pathlib import Path
from urllib.parse import quote

import psycopg
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from tests.support.janitor import temporary_folder
from tests.support.once import made_once
from tests.support.ports import free_port
from tests.support.processes import Process


class Server:
    """`start` after `stop` or `kill` brings it back on the same port, with what it had stored."""

    stop_signal = signal.SIGTERM
    start_timeout = 60

    def __init__(self):
        self.port = free_port()
        self.folder = temporary_folder(type(self).__name__.lower())
        self.process = None

    def start(self):
        if self.process is None or not self.process.running:
            self._end_process()
            self.process = self._launch()
            self.process.wait_until(
                self.answers, self.start_timeout, f"{type(self).__name__} does not answer"
            )
        return self

    def stop(self):
        self.process.thaw()
        self.process.signal(self.stop_signal)
        self.process.wait()

    def restart(self):
        self.stop()
        self.start()

    def kill(self):
        self.process.kill()

    def freeze(self):
        self.process.freeze()

    def thaw(self):
        self.process.thaw()

    def close(self):
        self._end_process()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _end_process(self):
        if self.process:
            self.process.close()

    def __enter__(self):
        return self.start()

    def __exit__(self, *exception):
        self.close()


class Postgres(Server):
    """Skips fsync unless `durable`. Further keywords are server settings, as in `max_connections=20`."""

    stop_signal = signal.SIGINT  # "Fast": SIGTERM would wait for every client to leave.

    def __init__(self, *, durable=False, **settings):
        super().__init__()
        self._settings = {
            "listen_addresses": "127.0.0.1",
            "port": self.port,
            "unix_socket_directories": "",
            "dynamic_shared_memory_type": "mmap",  # In its folder, so that a kill leaves nothing elsewhere.
            "max_connections": 200,
            "timezone": "UTC",
            **({} if durable else {"fsync": "off", "full_page_writes": "off"}),
            **settings,
        }
        self._numbers = itertools.count(1)
        self._account = unprivileged_account(self.folder)

    @property
    def url(self):
        return self.url_of("postgres")

    def url_of(self, database):
        return f"postgres://agenda@127.0.0.1:{self.port}/{database}"

    def new_database(self, template=None, *, name=None):
        """The URL of a new database: empty, or a copy of the one whose URL is `template`."""
        name = name or f"agenda_{next(self._numbers)}"
        self.execute(f"CREATE DATABASE {name} TEMPLATE {_database_name(template or 'template0')}")
        return self.url_of(name)

    def dump(self, url, path):
        _run("pg_dump", "--format=custom", "--no-sync", f"--file={path}", url)

    def restore(self, path):
        """The URL of a new database with what `dump` wrote, on this server or another."""
        url = self.new_database()
        _run("pg_restore", "--single-transaction", f"--dbname={url}", path)
        return url

    def drop_database(self, url):
        self.execute(f"DROP DATABASE IF EXISTS {_database_name(url)} WITH (FORCE)")

    def execute(self, sql):
        with psycopg.connect(self.url, autocommit=True, connect_timeout=30) as connection:
            connection.execute(sql)

    def answers(self):
        try:
            self.execute("SELECT 1")
        except psycopg.OperationalError:
            return False
        return True

    def _launch(self):
        programs, data = postgres_programs(), self.folder / "data"
        options = {"cwd": self.folder, "env": {"LC_ALL": "C"}, **self._account}
        if not data.exists():
            shutil.copytree(made_once("initdb", _initdb) / "data", data)
            for path in (data, *data.rglob("*")) if self._account else ():
                os.chown(path, self._account["user"], self._account["group"])
        # A killed postmaster that nobody has reaped yet would pass for a living one.
        (data / "postmaster.pid").unlink(missing_ok=True)
        settings = [f"--{name}={value}" for name, value in self._settings.items()]
        command = [programs / "postgres", "-D", data, *settings]
        return Process(command, self.folder / "log", farewell=signal.SIGQUIT, **options)


class Redis(Server):
    """Keeps nothing on disk: a restart loses all that it held. `options` are words of its command line."""

    def __init__(self, *options, password=None, program=None):
        super().__init__()
        self.options = list(options)
        self._program = program or shutil.which("redis-server") or shutil.which("valkey-server")
        self._password = password
        self._numbers = itertools.count(1)

    @property
    def url(self):
        return self.url_of(0)

    def url_of(self, database):
        credentials = f":{quote(self._password, safe='')}@" if self._password else ""
        return f"redis://{credentials}127.0.0.1:{self.port}/{database}"

    def new_database(self):
        return self.url_of(next(self._numbers))

    def client(self):
        return redis.Redis.from_url(self.url, socket_timeout=30, retry=Retry(NoBackoff(), 0))

    def answers(self):
        try:
            with self.client() as client:
                return client.ping()
        except redis.RedisError:
            return False

    def command(self, *words):
        with self.client() as client:
            return client.execute_command(*words)

    def demote(self):
        """Read-only, as in a planned failover. Its new master is a port on which nothing listens."""
        self.command("REPLICAOF", "127.0.0.1", free_port())

    def promote(self):
        self.command("REPLICAOF", "NO", "ONE")

    def fill(self):
        self.command("CONFIG", "SET", "maxmemory", 1)

    def make_room(self):
        self.command("CONFIG", "SET", "maxmemory", 0)

    def _launch(self):
        assert self._program, "Redis is not installed. `make test` installs it, or says how."
        command = [
            self._program,
            "--bind",
            "127.0.0.1",
            "--port",
            self.port,
            "--save",
            "",
            "--databases",
            256,
        ]
        password = ["--requirepass", self._password] if self._password else []
        return Process([*command, *password, *self.options], self.folder / "log", cwd=self.folder)


def unprivileged_account(folder):
    """Popen's options for a server that refuses to run as root. `folder` is handed to that account."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    os.chown(folder, nobody.pw_uid, nobody.pw_gid)
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def postgres_programs():
    # Debian keeps the server's programs off the PATH.
    in_debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda p: float(p.parts[-3]))
    initdb = shutil.which("initdb") or (in_debian and in_debian[-1])
    assert initdb, "PostgreSQL is not installed. `make test` installs it, or says how."
    return Path(initdb).resolve().parent


def _initdb(folder):
    options = {"cwd": folder, "env": {"LC_ALL": "C"}, **unprivileged_account(folder)}
    _run("initdb", folder / "data", "-U", "agenda", "-A", "trust", "-E", "UTF8", "--no-sync", **options)


def _run(program, *words, **options):
    done = subprocess.run([postgres_programs() / program, *words], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr


def _database_name(url):
    return url.rpartition("/")[2]
