"""An ordinary Django and Celery project, shop_project, follows the recipe in docs/moving-in.md."""

import logging
import re
import shutil
import subprocess
from pathlib import Path

import httpx
import pytest
from psycopg.conninfo import conninfo_to_dict

from scheduler_project import adopt
from scheduler_project.config import ConfigError
from scheduler_project.config.schema import CONFIG_VARIABLE, VARIABLES
from tests.support.sentry import SentryReceiver
from tests.support.waiting import wait_until

BEFORE_AGENDA = """
from django_celery_beat.models import IntervalSchedule, PeriodicTask
from stock.models import Clerk
from django.core.management import call_command

call_command("migrate", verbosity=0)
for email in ("ana@shop.example", "bia@elsewhere.example"):
    clerk = Clerk(email=email, is_superuser=True)
    clerk.set_password("the clerk's password")
    clerk.save()
every = IntervalSchedule.objects.create(every=1, period="seconds")
PeriodicTask.objects.create(
    name="count", task="stock.tasks.count", interval=every, args='[7]', kwargs='{"shelf": "low"}'
)
"""
WITH_AGENDA = """
from django.core.management import call_command
from scheduler_project import Scheduler
from scheduler_project.facade.sign_in import Person, SignIn
from stock.tasks import count

call_command("check", fail_level="WARNING")
call_command("makemigrations", "executors", "triggers", "orchestration", check=True)
newcomer = SignIn().account_of(Person("1", "ana", {"email": "ana@shop.example", "first_name": "Ana"}, []))
assert (newcomer.email, newcomer.is_superuser) == ("ana@shop.example-2", False)
print(count.delay(1).get(timeout=120), [job.name for job in Scheduler().jobs()])
"""
RESTOCK = """
from datetime import timedelta
from uuid import UUID
from django.utils import timezone
from stock.jobs import Line, restock
from stock.reminders import book

Scheduler().set_secret("SUPPLIER", "the-suppliers-key")
for price in ("1.10", "-1"):
    Scheduler().run(restock, {"line": Line(item=UUID(int=7), price=price)}, at=timezone.now(), key=price)
book(1, "ana@shop.example", timezone.now() + timedelta(days=1))
"""
MORE_SETTINGS = """
EMAIL_BACKEND = "django.core.mail.backends.console.EmailBackend"
LOGGING = {"version": 1, "disable_existing_loggers": False, "loggers": {"orchestration": {"level": "INFO"}}}
if "SHOP_SENTRY" in os.environ:
    import sentry_sdk

    sentry_sdk.init(os.environ["SHOP_SENTRY"], http_proxy="")
"""


def recipe(root):
    """The lines that the manual adds to each of the project's files."""
    manual = (root / "docs/moving-in.md").read_text(encoding="utf-8")
    return dict(re.findall(r"```python\n# (shop/\w+\.py), at the end\n(.*?)```", manual, re.DOTALL))


def adopt_agenda(site, root):
    """And write the shop's jobs and their tests, among them the two files that open docs/python.md."""
    additions = recipe(root)
    assert additions.keys() == {"shop/settings.py", "shop/celery.py"}
    additions["shop/settings.py"] = MORE_SETTINGS + additions["shop/settings.py"]
    for name, lines in additions.items():
        site.write(name, (site.folder / name).read_text() + lines)
    manual = (root / "docs/python.md").read_text(encoding="utf-8")
    for name, code in re.findall(r"```python\n# (stock/\w+\.py)\n(.*?)```", manual, re.DOTALL):
        site.write(name, code)
    shutil.copytree(Path(__file__).with_name("shop_additions"), site.folder, dirs_exist_ok=True)
    site.env["AGENDA_JOB_MODULES"] = "stock.jobs, stock.reminders"


def assert_its_own_tests_pass(site):
    command = [site.program.with_name("python"), "-m", "pytest", "-q", "--strict-markers"]
    files = ["stock/test_reminders.py", "stock/checks.py"]
    done = subprocess.run([*command, *files], cwd=site.folder, env=site.env, capture_output=True, text=True)
    assert re.search(r"^6 passed", done.stdout, re.MULTILINE), done.stdout + done.stderr


@pytest.fixture
def sentry():
    with SentryReceiver() as receiver:
        yield receiver


@pytest.mark.slow
def test_a_project_on_sqlite_tests_its_jobs(make_site, installed, project_tools, pytestconfig):
    site = make_site(migrated=False, PYTHONPATH=project_tools, DJANGO_SETTINGS_MODULE="shop.settings")
    site.env |= {"SHOP_DATABASE": "sqlite:///shop.db", "SHOP_BROKER": "redis://127.0.0.1:1/0"}
    del site.env["AGENDA_TIMEZONE"]  # Its schedules then follow the project's own zone.
    site.program = installed / "agenda"
    shutil.copytree(Path(__file__).with_name("shop_project"), site.folder, dirs_exist_ok=True)
    adopt_agenda(site, pytestconfig.rootpath)
    assert_its_own_tests_pass(site)


def test_a_project_adopts_agenda_from_the_wheel(
    make_site, postgres, installed, project_tools, sentry, pytestconfig
):
    site = make_site(
        postgres,
        migrated=False,
        DATABASE_URL=None,
        BROKER_URL=None,
        AGENDA_SECRET_KEY=None,
        AGENDA_TIMEZONE=None,
        PYTHONPATH=project_tools,
    )
    site.env |= {
        "SHOP_DATABASE": site.database_url,
        "SHOP_BROKER": site.broker_url,
        "DJANGO_SETTINGS_MODULE": "shop.settings",
    }
    site.program = installed / "agenda"
    shutil.copytree(Path(__file__).with_name("shop_project"), site.folder, dirs_exist_ok=True)

    def in_its_shell(code):
        command = [installed / "python", "manage.py", "shell", "-v0", "-c", code]
        done = subprocess.run(command, cwd=site.folder, env=site.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    in_its_shell(BEFORE_AGENDA)
    adopt_agenda(site, pytestconfig.rootpath)
    assert_its_own_tests_pass(site)
    site.write(
        "stock/migrations/0002_unreleased.py",
        """
        from django.db import migrations

        class Migration(migrations.Migration):
            dependencies = [("stock", "0001_initial")]
        """,
    )

    assert "Password" not in site.cli("migrate").stdout
    assert site.query("SELECT name FROM django_migrations WHERE app = 'stock'") == [{"name": "0001_initial"}]
    (entry,) = site.json("import", "celery-beat")
    assert (entry["verdict"], entry["reason"]) == ("imported", "")
    assert entry["job"]["triggers"][0]["timezone"] == "America/Manaus"

    up = site.up(SHOP_SENTRY=sentry.dsn)
    wait_until(lambda: site.query("SELECT 1 FROM orchestration_execution WHERE status = 'SUCCESS'"))
    assert site.query("SELECT DISTINCT shelf FROM stock_count") == [{"shelf": "7 low"}]
    original = site.query(
        "SELECT enabled, total_run_count FROM django_celery_beat_periodictask WHERE name = 'count'"
    )
    assert original == [{"enabled": False, "total_run_count": 0}]
    # Its own tasks still go by its routes, see its URLs and keep their results.
    assert in_its_shell(WITH_AGENDA + RESTOCK).endswith("/office/ ['audit', 'count']\n")

    for ended in ("restock company=default status=SUCCESS", "restock company=default status=FAIL", "remind"):
        up.wait_until(lambda ended=ended: re.search(rf"execution.finished execution=\d+ job={ended}", up.log))
    assert site.query("SELECT shelf FROM stock_count WHERE shelf LIKE 'default%'") == [
        {"shelf": "default 7 2.20"}
    ]
    (event,) = wait_until(lambda: sentry.events)
    assert event["tags"].items() >= {"agenda.job": "restock", "agenda.company": "default"}.items()
    assert event["exception"]["values"][-1]["value"] == "*** sells nothing at that price"
    assert b"the-suppliers-key" not in b"".join(sentry.bodies)

    with httpx.Client(base_url=site.url, follow_redirects=True, trust_env=False, timeout=60) as browser:
        login = browser.get("/")
        form = {"password": "the clerk's password", "csrfmiddlewaretoken": browser.cookies["csrftoken"]}
        # The project's own backend decides who may sign in.
        assert browser.post(login.url, data=form | {"username": "bia@elsewhere.example"}).url == login.url
        home = browser.post(login.url, data=form | {"username": "ana@shop.example"})
        assert (home.status_code, "login" in home.url.path) == (200, False)
        links = set(re.findall(r'href="(/[^"#?]*)"', home.text))
        assert links
        assert {link: code for link in links if (code := browser.get(link).status_code) >= 400} == {}


@pytest.fixture
def project(monkeypatch, tmp_path):
    for variable in (CONFIG_VARIABLE, *VARIABLES.values()):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logging, "_logRecordFactory", logging.LogRecord)  # Adopting replaces it.
    return {
        "SECRET_KEY": "the-projects-key",
        "TIME_ZONE": "America/Manaus",
        "DATABASES": {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": tmp_path / "shop.db"}},
        "CELERY_BROKER_URL": "redis://127.0.0.1/3",
    }


def test_agendas_own_key_and_zone_win_but_not_another_database(project, monkeypatch, tmp_path):
    (tmp_path / "config.ini").write_text("[scheduler]\ntimezone = Asia/Tokyo\nsecret_key = agendas-own-key")
    monkeypatch.setenv("DATABASE_URL", "sqlite:////elsewhere.db")
    adopt(project)
    config = project["AGENDA"]
    assert (config.timezone, config.secret_key) == ("Asia/Tokyo", "agendas-own-key")
    assert (config.database_url, config.broker_url) == (
        f"sqlite:///{tmp_path}/shop.db",
        "redis://127.0.0.1/3",
    )
    assert project["SECRET_KEY"] == "the-projects-key"
    assert project["DATABASES"]["default"]["OPTIONS"]["transaction_mode"] == "IMMEDIATE"


def test_the_broker_is_the_one_that_the_projects_celery_would_use(project, monkeypatch):
    sentinels = ["sentinel://a:26379", "sentinel://b:26379"]
    project |= {"CELERY_BROKER_URL": sentinels, "CELERY_BROKER_TRANSPORT_OPTIONS": {"master_name": "shop"}}
    adopt(project)
    assert project["AGENDA"].broker_url == "sentinel://a:26379;sentinel://b:26379?master_name=shop"
    monkeypatch.setenv("CELERY_BROKER_URL", "redis://elsewhere/1")
    adopt(project)
    assert project["AGENDA"].broker_url == "redis://elsewhere/1"


@pytest.mark.parametrize("host", ["db.example", "/run/postgresql", "::1"])
def test_the_probes_get_the_projects_connection(project, host):
    options = {"sslmode": "require", "connect_timeout": 30}
    database = {
        "NAME": "my shop",
        "USER": "app",
        "PASSWORD": "odd@/#:word",
        "HOST": host,
        "PORT": 6432,
        "OPTIONS": options,
    }
    project["DATABASES"]["default"] = {"ENGINE": "django.db.backends.postgresql", **database}
    adopt(project)
    assert conninfo_to_dict(project["AGENDA"].database_url) == {
        "dbname": "my shop",
        "user": "app",
        "password": "odd@/#:word",
        "host": host,
        "port": "6432",
        "sslmode": "require",
    }
    assert project["DATABASES"]["default"]["OPTIONS"]["connect_timeout"] == 30


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"USE_TZ": False}, "USE_TZ"),
        ({"DATABASES": {"default": {"ENGINE": "django.db.backends.mysql"}}}, "PostgreSQL or SQLite"),
        ({"CELERY_BROKER_URL": None}, "Set CELERY_BROKER_URL"),
    ],
)
def test_a_project_that_cannot_adopt_agenda_is_told_why(project, change, cause):
    with pytest.raises(ConfigError, match=cause):
        adopt(project | change)
