"""Two companies in a database with no worker, and clients that are signed in to the screens."""

import re
from datetime import timedelta
from types import SimpleNamespace
from uuid import uuid4

import pytest
from django.contrib.auth.models import User
from django.test import Client
from django.utils import timezone

from executors import companies, key_rings
from executors.models import Executor, KeyRing
from orchestration.models import Execution, OutputChunk
from scheduler_project import Scheduler
from triggers.models import Job

JOBS = {
    "semaphores": {"erp": 1, "spare": 1},
    "calendars": {"br": {"country": "BR"}, "spare": {}},
    "alerts": [{"to": "ops@example.com"}],
    "jobs": [
        {"name": "report", "python": "reports.daily", "triggers": [{"cron": "0 6 * * *"}]},
        {"name": "backup", "command": "true", "semaphores": ["erp"], "paused": True},
    ],
}


@pytest.fixture
def acme(db, configure):
    configure(multi_tenant_enabled=True, ha_enabled=True)
    companies.resolve()
    for slug in ("acme", "globex"):
        Scheduler().add_company(slug)
    Scheduler("acme").apply(JOBS)
    return Scheduler("acme")


@pytest.fixture
def signed_in(acme):
    """`signed_in("operator")` is a new member's client, in English. "superuser" is no member."""

    def sign_in(role, company="acme", *, server_access=False, language="en", **options):
        user = User.objects.create(username=f"{role}-{uuid4().hex[:6]}", is_superuser=role == "superuser")
        if role != "superuser":
            Scheduler(company).set_member(user.username, role, server_access=server_access)
        client = Client(headers={"Accept-Language": language}, **options)
        client.force_login(user)
        return client

    return sign_in


def url(path, company="acme"):
    return f"/admin/c/{company}/{path}"


def an_executor(name, *, online=True):
    now = timezone.now()
    until = now + timedelta(hours=1 if online else -1)
    executor = Executor.objects.create(
        name=name,
        uuid=uuid4(),
        boot_id=uuid4(),
        booted_at=now,
        pinged_at=now,
        responsive_until=until,
        alive_until=until,
        earlier_boots_alive_until=now,
        consuming=True,
    )
    KeyRing(executor.boot_id, executor.uuid, name, list(key_rings.own_keys()), now).save()
    return executor


def an_execution(job, status="SUCCESS", *, company="acme", ago=60, took=2, output="", **fields):
    job = Job.objects.get(company__slug=company, name=job)
    at = timezone.now() - timedelta(seconds=ago)
    row = Execution.objects.create(
        company=job.company,
        job=job,
        job_name=job.name,
        status=status,
        scheduled_at=at,
        due_at=at,
        prepared_at=at,
        started_at=None if status in ("PREPARING", "SKIPPED") else at,
        finished_at=None if status in ("PREPARING", "RUNNING") else at + timedelta(seconds=took),
        **fields,
    )
    if output:
        OutputChunk.objects.create(execution=row, position=0, text=output)
    return row


def filled_in(response):
    """What a browser would send for the page's form, untouched."""
    form = response.context.get("form")
    forms = [form] if form else []
    data = dict(re.findall(r'type="hidden" name="(opened|job_id|submission)" value="([^"]*)"', response.text))
    for formset in (
        response.context.get("rules"),
        *(getattr(form, name, None) for name in ("triggers", "blackouts")),
    ):
        if formset is not None:
            forms += [formset.management_form, *formset]
    for field in (field for form in forms for field in form):
        value = field.value()
        if value is None or value is False or value == []:
            continue
        shown = value if isinstance(value, list | tuple) else field.field.widget.format_value(value)
        data[field.html_name] = (
            "on"
            if value is True
            else re.sub("\r?\n", "\r\n", shown)
            if isinstance(shown, str)
            else shown or ""
        )
    return data


@pytest.fixture
def things(acme):
    """Something of each kind in acme, for the routes to name."""
    User.objects.create(username="colleague")
    acme.set_member("colleague", "viewer")
    acme.set_group("oncall", "viewer")
    acme.set_secret("KEY", "the-value-of-the-secret")
    acme.create_token("deployer")
    acme.save_job(JOBS["jobs"][0] | {"description": "Its second version"})
    online, offline = an_executor("server-a"), an_executor("server-b", online=False)
    acme.bind_tag("FAST", "server-a")
    return SimpleNamespace(
        online=online.uuid,
        offline=offline.uuid,
        dead=an_execution("report", "FAIL", dead_letter=True, output="acme's output").pk,
        running=an_execution("backup", "RUNNING", executor=online).pk,
    )
