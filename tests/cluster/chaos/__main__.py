"""`make chaos`: hurt a working cluster at random, and then check every promise."""

import json
import random
import shutil
import sys
import tempfile
import time
from collections import Counter

import click

from tests.cluster.chaos.checker import RULES, Violation, accounts_of_slots, frozen_in
from tests.cluster.chaos.storm import Storm
from tests.cluster.chaos.trial import GUARDS, conclude, working_cluster
from tests.cluster.chaos.workload import due_every


@click.command(help=__doc__)
@click.option("--faults", type=click.IntRange(1), default=200, show_default=True)
@click.option("--seed", type=int, default=lambda: random.randrange(10**6), help="By default, a new one.")
@click.option(
    "--every",
    type=click.IntRange(1, 10),
    default=1,
    show_default=True,
    help="Seconds between a job's slots. Raise it on a machine that cannot keep up.",
)
@click.option("--without", type=click.Choice(GUARDS), multiple=True, help="Take this guard out first.")
@click.option("--often", multiple=True, metavar="TEXT", help="Deal the faults with this in their name more.")
@click.option("--rabbitmq", is_flag=True, help="In place of Redis.")
@click.option("--pgbouncer", is_flag=True, help="In front of PostgreSQL, in transaction mode.")
@click.option("--keep", is_flag=True, help="Keep the logs, evidence and history of a run that passes too.")
def main(faults, seed, every, without, often, keep, **services):
    began, jobs = time.monotonic(), due_every(every)
    click.echo(f"Seed {seed}. Starting the database, the broker and three servers.")
    with working_cluster(without, jobs, seed=seed, **services) as cluster:
        storm = Storm(cluster, seed, faults, _say, often)
        storm.blow()
        click.echo("All is repaired. Waiting for the cluster to settle.")
        record, violations = conclude(cluster, jobs)
        violations += [Violation("stuck", detail) for detail in storm.gave_up]
        logs = cluster.site.logs(last=10**9)
        shortcuts = _shortcuts(cluster.evidence, record)
        if violations or keep:
            click.echo(f"The logs, evidence and history are in {_save(cluster, record)}")
    _table(f"{storm.dealt.total()} faults in {time.monotonic() - began:.0f} s, seed {seed}", storm.dealt)
    _table("Reloads", {end: logs.count(f"supervisor.{end}") for end in ("reloaded", "reload_failed")})
    slots = Counter(_fate(rows) for _, _, rows in accounts_of_slots(record))
    _table(f"{slots.total()} slots, of which {slots['started'] / slots.total():.0%} started", slots)
    if slots["started"] < slots.total() / 2:
        click.echo("Most faults met a cluster that was behind. Raise --every, or use a quieter machine.")
    gates = Counter(f"times shut: {closure.gate}" for closure in record.closures)
    calls = Counter(f"one-offs {call.answer}" for call in record.calls)
    _table("The client", {**gates, **calls, "approvals": len(record.approvals)})
    _table("The worker's shortcuts", shortcuts)
    _table(
        f"{len(record.rows)} rows of history, {len(record.traces)} starts",
        Counter(f"{row['status']} {row['reason']}" for row in record.rows.values()),
    )
    excused = sum(bool(frozen_in(record, trace)) for trace in record.traces)
    _table(
        f"{len(violations)} violations; {excused} runs were given up on a frozen machine",
        {rule: sum(found.rule == rule for found in violations) for rule in RULES},
    )
    for violation in violations[:30]:
        click.echo(f"{violation.rule}: {violation.detail}")
    sys.exit(bool(violations))


def _fate(rows):
    if not rows:
        return "unaccounted for"
    if rows[0]["started_at"]:
        return "started"
    return "aborted at a gate" if "ABORTED" in rows[0]["status"] else f"skipped: {rows[0]['reason']}"


def _shortcuts(evidence, record):
    offers = [(int(taken), int(others)) for taken, others in evidence.notes("offer")]
    return {
        "offers": len(offers),
        "offered runs that one process took after another": sum(taken - 1 for taken, _ in offers),
        "offered runs that were taken back": sum(others for _, others in offers),
        "commits that stored a result and started the next run": len(evidence.notes("handed-over")),
        # Such a row is dated at its due time.
        "slots whose row was made ahead": sum(
            row["cause"] == "schedule" and row["prepared_at"] == row["due_at"] for row in record.rows.values()
        ),
    }


def _say(line):
    click.echo(f"{time.strftime('%X')} {line}")


def _table(title, counts):
    click.echo(f"\n{title}")
    for name, count in sorted(counts.items()):
        click.echo(f"{count:8}  {name}")


def _save(cluster, record):
    folder = tempfile.mkdtemp(prefix="agenda-chaos-")
    rows = (json.dumps(row, default=str) + "\n" for row in record.rows.values())
    cluster.site.write("history.jsonl", "".join(rows))
    return shutil.copytree(
        cluster.site.folder, folder, ignore=shutil.ignore_patterns(".*"), dirs_exist_ok=True
    )


main()
