"""Every role and every job sees the host's zone, or the setting where it is given."""

import json
import os
import shutil
import subprocess
import time
from pathlib import Path
from unittest import mock

import pytest

from scheduler_project.config import zone
from tests.scheduler_project.test_adoption import recipe
from tests.support.remote import Remote
from tests.support.site import PROGRAMS

JOBS = """
import json
from datetime import datetime

from django.utils import timezone
from scheduler_project import job

@job("clock", cron="0 6 * * *")
def clock(context):
    print(json.dumps([f"{datetime.now().astimezone():%z}", f"{timezone.localtime():%z}"]))
"""
# No zone here has summer time.
SAO_PAULO, MANAUS, TOKYO = "America/Sao_Paulo", "America/Manaus", "Asia/Tokyo"
OFFSETS = {SAO_PAULO: "-0300", MANAUS: "-0400", TOKYO: "+0900"}


def zones_seen(site, process):
    """The declared trigger's zone, and the offsets that jobs see."""
    site.wait_for_worker(process)
    (declared,) = process.wait_until(lambda: site.query("SELECT timezone FROM triggers_trigger"))
    inner = f"{PROGRAMS / 'agenda'} next '0 6 * * *' --count 1"
    with Remote(site) as scheduler:
        jobs = [{"name": "date", "command": "date +%z"}, {"name": "inner", "command": inner}]
        scheduler.apply({"jobs": jobs})
        runs = [scheduler.run(name).id for name in ("clock", "date", "inner")]
        assert [scheduler.when(run).status for run in runs] == ["SUCCESS"] * 3
        clock, date, inner = (scheduler.logs(run).strip() for run in runs)
    python, django = json.loads(clock)
    offsets = {"python": python, "django": django, "command": date, "agenda": inner[-6:].replace(":", "")}
    return {"trigger": declared["timezone"], **offsets}


def all_in(name):
    return {"trigger": name, **dict.fromkeys(("python", "django", "command", "agenda"), OFFSETS[name])}


@pytest.mark.parametrize(
    ("program", "arguments", "setting", "expected"),
    [
        ("agenda", ["up", "--no-web"], None, SAO_PAULO),
        ("agenda", ["up", "--no-web"], TOKYO, TOKYO),
        ("celery", ["-A", "scheduler_project", "worker"], None, SAO_PAULO),
    ],
)
def test_jobs_see_the_zone_and_the_log_stays_in_utc(make_site, program, arguments, setting, expected):
    site = make_site(TZ=SAO_PAULO, AGENDA_TIMEZONE=setting, AGENDA_JOB_MODULES="clocks")
    site.write("clocks.py", JOBS)
    process = site.start(*arguments, program=program)

    assert zones_seen(site, process) == all_in(expected)
    (row,) = site.query("SELECT CAST(next_fire_at AS text) AS at FROM triggers_trigger")
    assert row["at"][11:16] == {SAO_PAULO: "09:00", TOKYO: "21:00"}[expected]
    stored = site.query("SELECT CAST(finished_at AS text) AS at FROM orchestration_execution")
    logged = {line[:13].replace("T", " ") for line in process.log.splitlines()}
    assert logged & {row["at"][:13] for row in stored}


def test_a_host_with_no_tz_variable_hands_on_none(make_site):
    site = make_site(TZ=None, AGENDA_TIMEZONE=None)
    shown = site.cli("manage", "shell", "-v0", "-c", "import os; print(os.environ.get('TZ'))")
    assert shown.stdout == "None\n"


def test_a_zone_that_the_system_lacks_is_read_from_the_tzdata_package(configure, monkeypatch, tmp_path):
    config = configure(timezone="Brazil/East")
    monkeypatch.setattr(zone, "_SYSTEM_ZONES", tmp_path)
    try:
        with mock.patch.dict(os.environ):
            os.environ.pop("TZDIR", None)
            zone.set_process_zone(config.timezone, config)
            assert Path(os.environ["TZDIR"], config.timezone).is_file()
            assert subprocess.check_output(["date", "+%z"], text=True) == "-0300\n"
    finally:
        time.tzset()
    assert zone.zone_for_django(config) == "UTC"


@pytest.mark.parametrize(
    ("setting", "expected"),
    [(None, all_in(MANAUS)), (TOKYO, all_in(TOKYO) | {"django": OFFSETS[MANAUS]})],
)
def test_a_project_keeps_its_own_time_zone(make_site, postgres, pytestconfig, setting, expected):
    site = make_site(postgres, migrated=False, TZ=SAO_PAULO, AGENDA_TIMEZONE=setting)
    site.env |= {
        "SHOP_DATABASE": site.database_url,
        "SHOP_BROKER": site.broker_url,
        "DJANGO_SETTINGS_MODULE": "shop.settings",
        "AGENDA_JOB_MODULES": "clocks",
    }
    shutil.copytree(Path(__file__).with_name("shop_project"), site.folder, dirs_exist_ok=True)
    for name, lines in recipe(pytestconfig.rootpath).items():
        site.write(name, (site.folder / name).read_text() + lines)
    site.write("clocks.py", JOBS)
    site.cli("migrate")

    assert zones_seen(site, site.start("-A", "shop", "worker", program="celery")) == expected
    own = site.start(
        "manage.py", "shell", "-v0", "-c", "import time; print(time.strftime('%z'))", program="python"
    )
    assert (own.wait(), own.log.strip()) == (0, OFFSETS[MANAUS])
