"""Agenda on a database whose defaults are not the usual ones."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cluster.evidence import UNTIL_RELEASED, command
from tests.support.waiting import wait_until

ODD_DEFAULTS = {
    "default_transaction_isolation": "repeatable read",
    "DateStyle": "SQL, DMY",
    "IntervalStyle": "iso_8601",
}
WAITING_FOR_A_LOCK = """
SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'
"""
# What a claim on another server does, with the semaphore's row locked.
TAKE_THE_PLACE = """
INSERT INTO orchestration_execution
  (company_id, job_name, scheduled_at, due_at, prepared_at, started_at, status, held, executor_id, boot_id)
SELECT s.company_id, 'rival', now(), now(), now(), now(), 'RUNNING', jsonb_build_array(s.id), x.id, NULL
FROM triggers_semaphore s, executors_executor x
"""
SHOP = Path(__file__).parents[1] / "scheduler_project" / "shop_project"
IN_THE_SHOP = """
import threading
from django.db import connection, transaction
from executors.locking import locking
from orchestration.runtime.connection_pool import ConnectionPool
from orchestration.runtime.loop import Loop

def show(who):
    with connection.cursor() as cursor:
        cursor.execute("SELECT current_setting('transaction_isolation'), now(), interval '1 day'")
        print(f"{who}: {cursor.fetchone()[0]}")

def both_ways(who):
    show(f"{who}, alone")
    with transaction.atomic():
        show(f"{who}, in a transaction")

def serve_a_page():
    ConnectionPool(1, 1).join()
    both_ways("page")

for work in (Loop("loop", lambda: both_ways("loop"), 1).turn, serve_a_page):
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
with locking():
    show("Scheduler")
both_ways("shop")
"""


def give_odd_defaults(site):
    for name, value in ODD_DEFAULTS.items():
        site.query(f"ALTER DATABASE {site.database_url.rpartition('/')[2]} SET {name} = '{value}'")


@pytest.mark.parametrize("prepared", ["true", pytest.param("false", marks=pytest.mark.slow)])
def test_a_semaphore_holds_under_repeatable_read_and_another_date_style(make_cluster, prepared):
    cluster = make_cluster(1, links=False, AGENDA_PREPARED_STATEMENTS=prepared)
    site = cluster.site
    give_odd_defaults(site)
    cluster.start().apply(command("gated", UNTIL_RELEASED, semaphores=["one"]), semaphores={"one": 1})
    # Or the rival's run, which has no boot, would be closed as lost.
    site.query("UPDATE executors_executor SET earlier_boots_alive_until = now() + interval '1 hour'")

    with cluster.connect() as rival:
        rival.execute("SELECT 1 FROM triggers_semaphore FOR NO KEY UPDATE")
        site.cli("run", "gated")
        rival.execute(TAKE_THE_PLACE)
        # The claim has begun, so under repeatable read it would not see the rival.
        wait_until(lambda: site.query(WAITING_FOR_A_LOCK), interval=0.01)

    wait_until(
        lambda: site.query("SELECT 1 FROM orchestration_execution WHERE status <> 'PREPARING' AND id = 1")
    )
    [run] = site.json("history", "gated")
    assert run["status"] == "ABORTED_RED_SEMAPHORE"


def test_an_adopted_project_keeps_its_own_level_and_agenda_has_read_committed(make_site, postgres):
    site = make_site(postgres, migrated=False, DATABASE_URL=None, BROKER_URL=None)
    give_odd_defaults(site)
    shutil.copytree(SHOP, site.folder, dirs_exist_ok=True)
    with (site.folder / "shop/settings.py").open("a") as settings:
        settings.write(
            "import psycopg, scheduler_project\n"
            "DATABASES['default']['OPTIONS'] = {'isolation_level': psycopg.IsolationLevel.SERIALIZABLE}\n"
            "scheduler_project.adopt(globals())\n"
        )
    shop = {
        "SHOP_DATABASE": site.database_url,
        "SHOP_BROKER": site.broker_url,
        "DJANGO_SETTINGS_MODULE": "shop.settings",
    }
    command = [sys.executable, "manage.py", "shell", "-v0", "-c", IN_THE_SHOP]
    done = subprocess.run(command, cwd=site.folder, env=site.env | shop, capture_output=True, text=True)

    assert done.stdout.splitlines() == [
        "loop, alone: read committed",
        "loop, in a transaction: read committed",
        "page, alone: read committed",
        "page, in a transaction: read committed",
        "Scheduler: read committed",
        "shop, alone: repeatable read",
        "shop, in a transaction: serializable",
    ], done.stderr
