"""examples/month-closing, played as its README says."""

import shutil
import sys
from pathlib import Path

from tests.support.ports import free_port
from tests.support.remote import Remote
from tests.support.waiting import wait_until

EXAMPLE = Path(__file__).parents[1] / "examples" / "month-closing"
WORDS = ("approval", "failed", "approval", "succeeded")


def test_a_month_is_closed_after_a_file_a_rejection_and_an_approval(postgres_site):
    site, port = postgres_site, free_port()
    shutil.copytree(
        EXAMPLE, site.folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("RET*", ".agenda")
    )
    receiver = site.start("receiver.py", str(port), program=sys.executable)
    agenda = site.start("up", "--no-web")
    site.cli("secrets", "set", "CLOSING_ALERTS", input=f"json://127.0.0.1:{port}\n")
    assert not site.cli("apply", "jobs.yaml").stderr
    site.wait_for_worker(agenda)

    def titles():
        return [line for line in receiver.log.splitlines() if line.startswith("[Agenda]")]

    with Remote(site) as remote:
        [slot] = site.json("backfill", "closing", "--from", "2025-05-01", "--to", "2025-05-31")
        wait_until(lambda: remote.history("closing/erp", status="SUCCESS"))
        assert remote.history("closing/bank")[0].status == "PREPARING"
        returns = site.write("inbox/RET0502.txt", "12000\n-4500\n800\n")
        wait_until(titles)
        site.cli("reject", remote.approvals()[0].id, "--comment", "Not before the audit")
        assert remote.when(slot["execution"]).reason_values.step == "send"
        assert not returns.exists()
        wait_until(lambda: len(titles()) == 2)

        [again] = remote.replay(slot["execution"])
        wait_until(lambda: len(titles()) == 3)
        site.cli("approve", remote.approvals()[0].id)
        assert remote.when(again.id).status == "SUCCESS"
        assert [step.name for step in remote.steps(again.id) if step.kept] == ["erp", "bank", "books"]
        assert "[send] Sent: 2025-04 closed at 8300" in remote.logs(again.id)

    assert slot["scheduled_at"].startswith("2025-05-02T05:00:00")
    wait_until(lambda: len(titles()) == 4)
    assert [word in title for word, title in zip(WORDS, titles(), strict=True)] == [True] * 4, titles()
    assert f"127.0.0.1:{port}" not in agenda.log
