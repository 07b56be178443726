"""Measures, with default settings, how long after its server is killed a job starts on its next tag."""

import random
import statistics
import time
from datetime import UTC, datetime

import click

from tests.cluster.evidence import EACH_SECOND, function
from tests.cluster.rig import Cluster
from tests.support.servers import Postgres


@click.command(help=__doc__)
@click.option("--kills", type=click.IntRange(1), default=10, show_default=True)
def main(kills):
    gaps = {"on its next tag": [], "on the new primary": []}
    defaults = {"AGENDA_CONCURRENCY": None}
    with Postgres(durable=True) as postgres, Cluster(postgres, 3, links=False, **defaults) as cluster:
        beside = {"overlap": "allow", "triggers": EACH_SECOND}
        cluster.start().apply(
            function("on_its_next_tag", tags=["A", "B"], **beside), function("on_the_new_primary", **beside)
        )
        cluster.site.cli("primary", "server-a")
        jobs = {where: where.replace(" ", "_") for where in gaps}
        for number in range(1, kills + 1):
            for job in jobs.values():
                cluster.next_success(job, executor_name="server-a")
            time.sleep(random.uniform(1, 2))  # At any point between two pings, and between two slots.
            killed_at = datetime.now(UTC)
            cluster.servers[0].process.kill()
            for where, job in jobs.items():
                cluster.next_success(job)
                starts = [row["started_at"] for row in cluster.history(job) if _moved(row, killed_at)]
                gaps[where].append((min(starts) - killed_at).total_seconds())
            click.echo(f"Kill {number}: " + ", ".join(f"{gaps[where][-1]:.2f} s {where}" for where in gaps))
            cluster.start()
    for where, seconds in gaps.items():
        least, median, most = min(seconds), statistics.median(seconds), max(seconds)
        click.echo(f"Started {where}: least {least:.2f} s, median {median:.2f} s, most {most:.2f} s")


def _moved(row, killed_at):
    return row["started_at"] and row["started_at"] > killed_at and row["executor_name"] != "server-a"


main()
