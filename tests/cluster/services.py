"""Private RabbitMQ, Sentinel and PgBouncer servers on loopback, for the slow tests."""

import os
import shutil
from urllib.parse import urlsplit

import psycopg
from amqp import AMQPError
from kombu import Connection

from tests.support.ports import free_port
from tests.support.processes import Process
from tests.support.servers import Redis, Server, unprivileged_account


def _program(name, *folders):
    # Before the PATH, where Debian has a wrapper that insists on the system's own RabbitMQ.
    program = shutil.which(name, path=os.pathsep.join([*folders, os.environ["PATH"]]))
    assert program, f"{name} is not installed. On Debian: apt-get install rabbitmq-server pgbouncer"
    return program


class RabbitMQ(Server):
    start_timeout = 300

    def __init__(self, *settings):
        """`settings` are further lines of rabbitmq.conf."""
        super().__init__()
        self.url = f"amqp://guest:guest@127.0.0.1:{self.port}//"
        names_port = free_port()
        # Erlang would start this as a daemon, and leave it behind.
        command = [_program("epmd"), "-address", "127.0.0.1", "-port", names_port]
        self._names = Process(command, self.folder / "epmd.log")
        (self.folder / "rabbitmq.conf").write_text(
            "\n".join([f"listeners.tcp.1 = 127.0.0.1:{self.port}", *settings, ""])
        )
        self._env = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.folder),
            "LC_ALL": "C.UTF-8",
            "ERL_EPMD_PORT": str(names_port),
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "RABBITMQ_NODENAME": f"agenda{self.port}@localhost",
            "RABBITMQ_DIST_PORT": str(free_port()),
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "-kernel inet_dist_use_interface {127,0,0,1}"
            " -rabbit channel_tick_interval 500",  # How often it looks for a consumer_timeout.
            "RABBITMQ_CONF_ENV_FILE": os.devnull,
            "RABBITMQ_CONFIG_FILE": str(self.folder / "rabbitmq.conf"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(self.folder / "plugins"),
            "RABBITMQ_MNESIA_BASE": str(self.folder / "data"),
            "RABBITMQ_LOG_BASE": str(self.folder),
            "RABBITMQ_LOGS": "-",
        }

    def answers(self):
        try:
            with Connection(self.url, connect_timeout=10) as connection:
                connection.transport.establish_connection().close()
        except (OSError, AMQPError):
            return False
        return True

    def consumers_of(self, queue):
        with Connection(self.url, connect_timeout=10) as connection:
            return connection.channel().queue_declare(queue, passive=True).consumer_count

    def close(self):
        self._names.close()
        super().close()

    def _launch(self):
        program = _program("rabbitmq-server", "/usr/lib/rabbitmq/bin")
        return Process([program], self.folder / "log", cwd=self.folder, env=self._env)


class Sentinel(Redis):
    """Watches `master` under the name agenda. `settings` are further lines of its file."""

    def __init__(self, master_port, master_password, *settings, password=None):
        super().__init__(password=password)
        lines = [
            *("bind 127.0.0.1", f"port {self.port}", *([f"requirepass {password}"] if password else [])),
            f"sentinel monitor agenda 127.0.0.1 {master_port} 1",
            f'sentinel auth-pass agenda "{master_password}"',
            "sentinel down-after-milliseconds agenda 2000",
            "sentinel failover-timeout agenda 5000",
        ]
        (self.folder / "sentinel.conf").write_text("\n".join([*lines, *settings, ""]))

    def _launch(self):
        return Process([self._program, "sentinel.conf", "--sentinel"], self.folder / "log", cwd=self.folder)


class PgBouncer(Server):
    """In transaction mode. It hands out its connections in turn, so that none keeps to one client."""

    def __init__(self, postgres):
        super().__init__()
        self._postgres = postgres
        self._account = unprivileged_account(self.folder)
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port} user=agenda\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\nserver_round_robin = 1\n"
            "default_pool_size = 10\nmax_client_conn = 300\nserver_login_retry = 1\n"
        )

    def url_for(self, url):
        return urlsplit(url)._replace(netloc=f"agenda@127.0.0.1:{self.port}").geturl()

    def answers(self):
        try:
            psycopg.connect(self.url_for(self._postgres.url), connect_timeout=30).close()
        except psycopg.OperationalError:
            return False
        return True

    def _launch(self):
        command = [_program("pgbouncer", "/usr/sbin"), "pgbouncer.ini"]
        return Process(command, self.folder / "log", cwd=self.folder, **self._account)
