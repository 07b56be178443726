"""PostgreSQL with a real streaming standby, which is then promoted."""

import subprocess
from contextlib import contextmanager

import psycopg

from tests.support.ports import free_port
from tests.support.servers import Postgres, postgres_programs
from tests.support.waiting import wait_until


class Standby(Postgres):
    """A copy of the server at `source_port`, which goes on following it."""

    def __init__(self, source_port, port=None):
        super().__init__()
        self._source_port = source_port
        self.port = self._settings["port"] = port or self.port

    def promote(self):
        self.execute("SELECT pg_promote(wait_seconds => 120)")

    def _launch(self):
        if not (data := self.folder / "data").exists():
            source = f"host=127.0.0.1 port={self._source_port} user=agenda"
            options = ["--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--no-manifest"]
            command = [postgres_programs() / "pg_basebackup", "-d", source, "-D", data, *options]
            made = subprocess.run(command, capture_output=True, text=True, cwd=self.folder, **self._account)
            assert made.returncode == 0, made.stderr
        return super()._launch()


class ReplicatedPostgres(Postgres):
    """Its URLs name two addresses. The primary is at one, and moves to the other with each promotion."""

    def __init__(self):
        super().__init__(wal_keep_size="256MB")
        self.ports = (self.port, free_port())

    @property
    def url(self):
        return super().url_of("postgres")

    def url_of(self, database):
        return f"postgres://agenda@{','.join(f'127.0.0.1:{port}' for port in self.ports)}/{database}"

    @contextmanager
    def standby(self, through=None):
        """At the other address. To make it fall behind, have it follow `through` a proxy, and cut that."""
        [other] = set(self.ports) - {self.port}
        with Standby((through or self).port, other) as standby:
            yield standby

    def wait_for(self, standby):
        """Until it has all that is committed by now."""
        written = _value(self, "SELECT pg_current_wal_flush_lsn()")
        wait_until(lambda: _value(standby, f"SELECT pg_last_wal_replay_lsn() >= '{written}'"))

    def make_synchronous(self, standby):
        """From now on, the standby has every commit that any client is told of."""
        self.execute("ALTER SYSTEM SET synchronous_standby_names = '*'")
        self.execute("SELECT pg_reload_conf()")
        wait_until(lambda: _value(self, "SELECT count(*) FROM pg_stat_replication WHERE sync_state = 'sync'"))
        self.wait_for(standby)

    def promote(self, standby):
        """This object stands for the promoted server from now on. Kill the primary first."""
        standby.promote()
        for name in ("process", "folder", "port"):
            own, its = getattr(self, name), getattr(standby, name)
            setattr(self, name, its)
            setattr(standby, name, own)
        self._settings["port"] = self.port


def _value(server, sql):
    with psycopg.connect(server.url, autocommit=True, connect_timeout=30) as connection:
        return connection.execute(sql).fetchone()[0]
