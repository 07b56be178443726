"""examples/month-closing, played as its README says."""

import shutil
import sys
from itertools import pairwise
from pathlib import Path

from tests.support.ports import free_port
from tests.support.waiting import wait_until

EXAMPLE = Path(__file__).parents[1] / "examples" / "month-closing"
MAY = ("--from", "2025-05-01", "--to", "2025-05-31")


def test_a_month_is_closed_and_its_early_report_alerts(postgres_site):
    site, port = postgres_site, free_port()
    shutil.copytree(
        EXAMPLE, site.folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("books", ".agenda")
    )
    receiver = site.start("receiver.py", str(port), program=sys.executable)
    agenda = site.start("up", "--no-web")
    site.cli("secrets", "set", "CLOSING_ALERTS", input=f"json://127.0.0.1:{port}\n")
    assert not site.cli("apply", "jobs.yaml").stderr
    site.wait_for_worker(agenda)

    site.cli("backfill", "report", *MAY)
    wait_until(lambda: "the books of 2025-04 are not closed" in receiver.log)
    site.cli("backfill", "fetch-ledger", *MAY)
    wait_until(
        lambda: site.query(
            "SELECT 1 FROM orchestration_execution WHERE job_name = 'close-books' AND status = 'SUCCESS'"
        )
    )
    site.cli("backfill", "report", *MAY)
    wait_until(lambda: "recovered" in receiver.log)

    history = site.json("history")[::-1]
    outcomes = {
        job: [row["status"] for row in history if row["job"] == job]
        for job in {row["job"] for row in history}
    }
    assert outcomes == {
        "fetch-ledger": ["FAIL", "FAIL", "SUCCESS"],
        "reconcile-bank": ["SUCCESS"],
        "reconcile-stock": ["SUCCESS"],
        "close-books": ["SUCCESS"],
        "report": ["FAIL", "SUCCESS"],
    }
    in_the_erp = site.query(
        "SELECT started_at, finished_at FROM orchestration_execution WHERE held IS NOT NULL ORDER BY 1"
    )
    assert len(in_the_erp) == 3
    assert all(first["finished_at"] <= second["started_at"] for first, second in pairwise(in_the_erp))
    assert history[-1]["scheduled_at"].startswith("2025-05-08T09:00:00")
    assert "2025-04 bank: 8,300" in site.cli("logs", history[-1]["id"]).stdout
    titles = [line for line in receiver.log.splitlines() if line.startswith("[Agenda]")]
    assert titles == ["[Agenda] report failed", "[Agenda] report recovered"]
    assert f"127.0.0.1:{port}" not in agenda.log
