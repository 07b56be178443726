"""What runs within the installation, in a process that has its settings."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

from django.apps import apps
from django.conf import settings
from django.contrib.auth.models import User

from executors import secrets, tokens
from executors.access import Actor
from executors.models import Secret
from orchestration.models import Submission, UngroupedAlert, WatchedSlot
from scheduler_project import Scheduler
from scheduler_project.facade.sign_in import Person, SignIn
from tests.support.waiting import wait_until
from triggers import jobfile
from triggers.models import NameLock

# Their rows last for a transaction, a minute and an hour.
_PASSING = (NameLock, UngroupedAlert, Submission)


def _scheduler(company=None):
    """Under a name of its own: the audit trail would otherwise keep this machine's user."""
    return Scheduler(company, actor=Actor("ana", "python", superuser=True))


def use(webhook_url):
    """A first day's work. Returns the token."""
    scheduler = _scheduler()
    User.objects.create_user("ana")
    admin = User.objects.get(username="admin")
    admin.set_unusable_password()
    admin.save()
    scheduler.set_member("ana", "operator")
    scheduler.set_secret("ERP_PASSWORD", "senha-fictícia")
    scheduler.set_secret("ALERTS", webhook_url)
    scheduler.apply((Path(__file__).parent / "jobs.yaml").read_bytes())
    scheduler.import_jobs("crontab", b"# Old files\n0 3 * * 7 echo tidy\n", paused=True, filename="crontab")

    scheduler.apply((Path(__file__).parent / "companies.yaml").read_bytes())
    SignIn().account_of(Person("248289761001", "bia", {}, ["finance", "oncall"]))

    scheduler.run("payment")
    wait_until(WatchedSlot.objects.exists)
    for job in ("fetch", "closing", "broken"):
        scheduler.wait(scheduler.run(job, idempotency_key=job).id, timeout=60)
    scheduler.wait(wait_until(lambda: scheduler.history("close"))[0].id, timeout=60)
    wait_until(lambda: scheduler.deliveries(status="SENT"))

    # Only a cluster binds tags, and a cluster does not start on SQLite.
    settings.AGENDA = settings.AGENDA.model_copy(update={"ha_enabled": True})
    scheduler.bind_tag("ERP", "server-a")
    return scheduler.create_token("dashboard").token


def leave_work():
    """With no worker: a run that is stopped before it starts, and others that wait through the upgrade."""
    scheduler = _scheduler()
    scheduler.stop(scheduler.run("report").id)
    scheduler.run("report")
    scheduler.run("close", at=datetime(2100, 1, 1, tzinfo=UTC), key="ledger:7")
    scheduler.silence("notify", duration=timedelta(days=7), reason="Troca do ERP")

    # In another company, since a hold would keep the upgraded installation from running its jobs.
    settings.AGENDA = settings.AGENDA.model_copy(update={"multi_tenant_enabled": True})
    scheduler.add_company("acme", "Acme")
    _scheduler("acme").hold()


def read(token):
    scheduler = _scheduler()
    actor, company = tokens.authenticate(token)
    history = scheduler.history()
    views = {
        "history": history,
        "dead_letters": scheduler.dead_letters(),
        "alerts": scheduler.alerts(),
        "deliveries": scheduler.deliveries(),
        "members": scheduler.members(),
        "groups": scheduler.groups(),
        "audit": scheduler.audit(),
    }
    return {
        "token": {"text": token, "company": company, "role": Scheduler(company, actor=actor).grant.role},
        "export": jobfile.dump(scheduler.export()),
        "export_of_all": jobfile.dump(scheduler.all_companies().export()),
        "jobs": [job.name for job in scheduler.jobs()],
        "output": {str(execution.id): scheduler.logs(execution.id) for execution in history},
        "secrets": {secret.name: secrets.reveal(secret) for secret in Secret.objects.all()},
        **{name: [view.model_dump(mode="json") for view in listed] for name, listed in views.items()},
    }


def tables():
    """Those that hold lasting rows."""
    ours = ("executors", "triggers", "orchestration")
    models = (model for app in ours for model in apps.get_app_config(app).get_models())
    return [model._meta.db_table for model in models if model not in _PASSING]
