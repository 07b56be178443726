"""docs/tutorial.md, followed block by block. What it shows must be among what is really printed."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.support.migrated import admin_password_in
from tests.support.ports import free_port
from tests.support.site import PROGRAMS
from tests.support.waiting import distant_hour, wait_until

TUTORIAL = Path(__file__).parents[1] / "docs" / "tutorial.md"
DATE = r"\d{4}-\d\d-\d\d"


def missing(shown, printed, varying=DATE):
    """The lines of `shown` that were not printed, whatever they have of `varying`."""
    shown, printed = (re.sub(varying, "DATE", text).splitlines() for text in (shown, printed))
    return [line for line in shown if line not in printed]


@pytest.mark.slow
def test_it_leads_to_an_alert_and_to_its_recovery(make_site):
    site = make_site(migrated=False, AGENDA_SECRET_KEY=None, AGENDA_CONCURRENCY=None)
    assert admin_password_in(site.up().log)
    text = TUTORIAL.read_text().replace("9000", str(free_port()))
    hour = distant_hour()
    text = text.replace("0 3 * * *", f"0 {hour} * * *").replace("03:00", f"{hour:02}:00")
    blocks = re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL)
    site.write("jobs.yaml", dict(blocks)["yaml"])
    receiver = site.start(site.write("receiver.py", dict(blocks)["python"]), program="python")
    shell = {"cwd": site.folder, "env": site.env | {"PATH": f"{PROGRAMS}:{os.defpath}", "LC_ALL": "C.UTF-8"}}

    for kind, block in blocks:
        if kind == "text":
            wait_until(lambda block=block: not missing(block, receiver.log, DATE + r"T[\d:]+"))
        for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", block, re.MULTILINE):
            done = subprocess.run(["sh", "-c", command], capture_output=True, text=True, timeout=120, **shell)
            assert missing(shown, done.stdout + done.stderr) == [], done
            assert done.returncode == ("Error:" in shown), done

    assert [one["status"] for one in site.json("history", "backup")] == ["SUCCESS", "FAIL"]
