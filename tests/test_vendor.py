"""examples/vendor, played as its README says."""

import shutil
from pathlib import Path

import pytest
import yaml

from tests.support.waiting import distant_hour, wait_until

EXAMPLE = Path(__file__).parents[1] / "examples" / "vendor"


@pytest.mark.slow
def test_three_customers_are_defined_run_mended_and_changed_as_one(postgres_site):
    site = postgres_site
    shutil.copytree(
        EXAMPLE, site.folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("down", ".agenda")
    )
    template, hour = site.folder / "jobs" / "templates.yaml", distant_hour()
    template.write_text(template.read_text().replace("0 3 * * *", f"0 {hour} * * *"))
    agenda = site.start("up", "--no-web")
    site.cli("check", "jobs", "--strict")
    site.wait_for_worker(agenda)
    assert not site.cli("apply", "jobs").stderr

    def invoiced():
        rows = site.query(
            "SELECT 1 FROM orchestration_execution WHERE job_name = 'invoices' AND status = 'SUCCESS'"
        )
        return len(rows)

    (site.folder / "down").mkdir()
    outage = site.write("down/00456", "")
    assert site.cli("run", "sync", "--all-companies", "--wait", check=False).returncode
    assert [one["company"] for one in site.json("dead-letters", "list", "--all-companies")] == ["globex"]
    wait_until(lambda: invoiced() == 2)
    outage.unlink()
    site.cli("dead-letters", "replay", "--job", "sync", "--all-companies")
    wait_until(lambda: invoiced() == 3)

    site.cli("pause", "sync", "--company", "initech")
    template.write_text(template.read_text().replace(f"0 {hour} * * *", f"15 {hour} * * *"))
    assert f"15 {hour} * * *" in site.cli("apply", "jobs", "--dry-run", "--diff").stdout
    assert "~ job sync (triggers.cron) in acme, globex, initech" in site.cli("apply", "jobs").stdout
    assert len(site.query("SELECT 1 FROM triggers_job WHERE paused")) == 1

    export = yaml.safe_load(site.cli("export", "--all-companies").stdout)
    assert export["templates"] == yaml.safe_load(template.read_text())["templates"]
    assert export["shared"] == {"semaphores": {"sefaz": 2}}
    assert export["companies"]["globex"]["concurrency"] == 1
