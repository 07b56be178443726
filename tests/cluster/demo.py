"""`make cluster`: three executors on this machine, with a PostgreSQL and a Redis of their own."""

import shlex
import signal
import time
from contextlib import suppress
from datetime import UTC, datetime

import click

from tests.cluster.rig import Cluster
from tests.support.servers import Postgres

_RESTART_AFTER = 15
_JOBS = [
    {
        "name": name,
        "command": 'echo "Running on $JOB_EXECUTOR"',
        "tags": tags,
        "rerun_if_lost": True,
        "overlap": "allow",
        "triggers": [{"every": every}],
    }
    for name, tags, every in (("sync-stock", ["A", "B", "C"], "2s"), ("send-invoices", ["C", "B"], "10s"))
]
_ENDED = """SELECT job_name, executor_name, tag, status, scheduled_at, started_at, finished_at
            FROM orchestration_execution WHERE finished_at > %s ORDER BY finished_at"""


def main():
    click.echo("Starting PostgreSQL, Redis, the web server and three executors. Ctrl-C removes them all.")
    defaults = {"AGENDA_JOB_MODULES": None, "AGENDA_CONCURRENCY": None}
    with Postgres() as postgres, Cluster(postgres, 3, links=False, **defaults) as cluster:
        web = cluster.site.start("web")
        cluster.start().apply(*_JOBS)
        _introduce(cluster, web)
        seen, died_at = datetime.now(UTC), {}
        while True:
            for row in cluster.site.query(_ENDED, [seen]):
                seen = row["finished_at"]
                click.echo(_line(row))
            _tend(cluster, died_at)
            time.sleep(0.3)


def _introduce(cluster, web):
    site = cluster.site
    site.wait_for_web(web)
    shared = ("AGENDA_HOME", "AGENDA_HA_ENABLED", "AGENDA_SECRET_KEY", "DATABASE_URL", "BROKER_URL")
    env = site.write("env", "".join(f"export {name}={shlex.quote(site.env[name])}\n" for name in shared))
    click.echo(site.cli("executors").stdout)
    click.echo(f"The screens:       {site.url}/ (user admin, password {site.admin_password})")
    click.echo(f"The command line:  . {env} && {site.program} explain sync-stock --without server-a")
    _invite(cluster.servers[0])


def _invite(server):
    click.secho(
        f"\nsync-stock runs on {server.name}. Kill it from another terminal:  kill -9 {server.process.pid}\n",
        bold=True,
    )


def _line(row):
    delay = ((row["started_at"] or row["finished_at"]) - row["scheduled_at"]).total_seconds()
    return (
        f"{row['scheduled_at'].astimezone():%X}  {row['job_name']:14} {row['executor_name']:9}"
        f" tag {row['tag'] or '-'}  {row['status']}" + (f", {delay:.1f} s late" if delay >= 1 else "")
    )


def _tend(cluster, died_at):
    for server in cluster.servers:
        if server.process.running:
            continue
        if server not in died_at:
            died_at[server] = time.monotonic()
            click.secho(f"\n{server.name} is dead. It starts again in {_RESTART_AFTER} s.\n", bold=True)
        elif time.monotonic() > died_at[server] + _RESTART_AFTER:
            del died_at[server]
            server.start()
            click.secho(f"\n{server.name} is starting, and will take its jobs back.", bold=True)
            _invite(cluster.servers[0])


signal.signal(signal.SIGTERM, signal.default_int_handler)
with suppress(KeyboardInterrupt):
    main()
