import os
import platform
import shutil
import time
import traceback
from functools import partial
from pathlib import Path

import click
import psutil
import psycopg

from benchmarks import report
from benchmarks.bench import Bench
from benchmarks.results import Results
from benchmarks.systems import SYSTEMS, Cron, cron
from benchmarks.systems.python_peer import PythonPeer
from benchmarks.systems.quartz import JARS, QUARTZ_JAR
from benchmarks.systems.system import PEER_PYTHON, ROOT
from benchmarks.workloads import AGENDA_ALONE, SIDE_BY_SIDE, waiting
from tests.support.servers import Postgres, Redis

STEPS = [*SIDE_BY_SIDE, *AGENDA_ALONE, "report"]
COUNT = click.IntRange(min=1)
POSITIVE = click.FloatRange(min=0, min_open=True)
FILE = click.Path(dir_okay=False, path_type=Path)


@click.command(context_settings={"show_default": True})
@click.argument("steps", nargs=-1, type=click.Choice(STEPS))
@click.option(
    "-s", "--system", "systems", multiple=True, type=click.Choice([*SYSTEMS, "peers"]), help="Only these."
)
@click.option("--runs", default=5, type=COUNT, help="The report takes their median.")
@click.option(
    "--cap", default=45.0, type=POSITIVE, help="The seconds after which a job counts as not started."
)
@click.option("--pool", help='The peers\' workers, as in "200 threads". By default, the best of `tuning`.')
@click.option(
    "--size",
    "sizes",
    multiple=True,
    type=COUNT,
    help="Jobs due at once, idle triggers, or the mix's commands.",
)
@click.option(
    "--kind",
    "job_kinds",
    multiple=True,
    type=click.Choice(list(waiting.KINDS)),
    help="Only these in `waiting`.",
)
@click.option("--soak-minutes", default=30.0, type=POSITIVE)
@click.option(
    "--results", default=ROOT / "benchmarks/results.json", type=FILE, show_default="benchmarks/results.json"
)
@click.option("--page", default=ROOT / "docs/performance.md", type=FILE, show_default="docs/performance.md")
def main(steps, systems, results, page, sizes, **options):
    """Measure Agenda and its peers, and write the report. Without STEPS, all of them."""
    steps, results = steps or STEPS, Results(results)
    kinds = [
        kind
        for name, kind in SYSTEMS.items()
        if not systems or name in systems or ("peers" in systems and name != "agenda")
    ]
    parts = _parts(steps, kinds)
    failed = _measure(parts, results, sizes=tuple(sorted(sizes)), **options) if parts else []
    if "report" in steps:
        report.write(results, page)
    if failed:
        raise click.ClickException(f"These parts failed, and the others are saved: {', '.join(failed)}.")


def _parts(steps, kinds):
    parts = {}
    for step in steps:
        if step in SIDE_BY_SIDE:
            workload, takes_part = SIDE_BY_SIDE[step]
            if chosen := [_required(kind) for kind in kinds if takes_part(kind)]:
                parts[step] = partial(workload, kinds=chosen)
        elif step in AGENDA_ALONE and SYSTEMS["agenda"] in kinds:
            parts[step] = AGENDA_ALONE[step]
    return parts


def _required(kind):
    if kind is Cron and not (os.geteuid() == 0 and Path(cron.PROGRAM).exists() and shutil.which("curl")):
        raise click.ClickException(
            "Cron is measured as root. Choose other systems with --system, or run: apt-get install cron curl"
        )
    if issubclass(kind, PythonPeer) and not PEER_PYTHON.exists():
        raise click.ClickException("The Python peers are not installed. `make bench` installs them.")
    if kind.name == "quartz" and not (
        shutil.which("javac") and QUARTZ_JAR.exists() and (JARS / "postgresql.jar").exists()
    ):
        raise click.ClickException(
            "Quartz is not installed. Choose other systems with --system, or run: "
            "apt-get install default-jdk-headless libquartz2-java libpostgresql-jdbc-java"
        )
    return kind


def _measure(parts, results, **options):
    failed = []
    with Postgres(durable=True, shared_buffers="1GB", max_wal_size="4GB") as postgres:
        results.describe(_machine(postgres))
        bench = Bench(postgres, results, **options)
        for name, part in parts.items():
            began = time.monotonic()
            try:
                part(bench)
            except Exception:  # An hour's other measurements are still worth having.
                traceback.print_exc()
                failed.append(name)
            print(f"== {name} took {time.monotonic() - began:.0f} s", flush=True)
    return failed


def _machine(postgres):
    with psycopg.connect(postgres.url) as connection:
        postgres_version = connection.info.parameter_status("server_version").split()[0]
    with Redis() as redis:
        redis_version = redis.client().info()["redis_version"]
    memory = psutil.virtual_memory().total / 2**30
    return {
        "machine": f"{os.cpu_count()} {platform.machine()} cores and {memory:.0f} GiB",
        "Python": platform.python_version(),
        "PostgreSQL": postgres_version,
        "Redis": redis_version,
    }


main(prog_name="python -m benchmarks")
