from datetime import UTC, datetime, timedelta
from uuid import uuid4

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from executors import companies
from executors.errors import Forbidden, NotFound, Refused
from executors.models import Company, Executor, Tag
from orchestration.models import AuditEntry, Execution
from scheduler_project.facade import Scheduler
from triggers import catalog
from triggers.models import Job, Link, Semaphore, Trigger
from triggers.specs import Document, Invalid

DAILY = {"cron": "0 6 * * *"}
SHELL = {"name": "shell", "command": "true", "triggers": [DAILY]}
PYTHON = {"name": "report", "python": "reports.daily", "triggers": [DAILY]}


def audit():
    return list(AuditEntry.objects.order_by("id").values_list("action", "subject"))


def execution(name, status, **columns):
    job, now = Job.objects.get(name=name), timezone.now()
    times = {"scheduled_at": now, "due_at": now, "prepared_at": now}
    return Execution.objects.create(
        company_id=job.company_id, job=job, job_name=name, status=status, **times, **columns
    )


def test_a_path_text_bytes_a_mapping_and_a_document_all_apply(scheduler, tmp_path):
    (path := tmp_path / "jobs.yaml").write_text("jobs: [{name: a, command: 'true'}]")
    data = {"jobs": [{"name": "a", "command": "true"}]}
    assert [change.action for change in scheduler.apply(path).changes] == ["created"]
    for source in (path.read_text(), path.read_bytes(), data, Document.parse(data)):
        assert scheduler.apply(source).changes == ()
    with pytest.raises(Refused, match="pass Path"):
        scheduler.apply(str(path))
    with pytest.raises(Refused, match="No such file"):
        scheduler.apply(tmp_path / "missing.yaml")


def test_a_dry_run_reports_and_leaves_nothing(scheduler):
    result = scheduler.apply({"semaphores": {"erp": 1}, "jobs": [SHELL]}, dry_run=True)
    assert [(change.kind, change.name) for change in result.changes] == [
        ("semaphore", "erp"),
        ("job", "shell"),
    ]
    assert (Job.objects.count(), Semaphore.objects.count(), audit()) == (0, 0, [])


def test_a_fault_found_while_saving_has_its_line_and_changes_nothing(scheduler):
    text = (
        "semaphores: {erp: 1}\njobs:\n- {name: a, command: x}\n- name: b\n  command: x\n  semaphores: [epr]\n"
    )
    with pytest.raises(Invalid, match=r"line 6, jobs\[1\].semaphores\[0\]: .* Did you mean 'erp'"):
        scheduler.apply(text)
    assert (Job.objects.count(), Semaphore.objects.count()) == (0, 0)


def test_an_unknown_handler_or_secret_is_a_warning(scheduler):
    warnings = scheduler.apply(
        {"jobs": [{**PYTHON, "python": "no.such", "params": {"k": {"secret": "KEY"}}}]}
    ).warnings
    assert len(warnings) == 2
    assert "'no.such'" in warnings[0]
    assert "'KEY'" in warnings[1]


def test_parameters_that_a_command_would_never_see_are_a_warning(scheduler):
    assert "only python and task" in scheduler.save_job({**SHELL, "params": {"a": 1}}).warnings[0]


def test_every_change_is_audited_and_nothing_else_is(scheduler):
    for _ in range(2):
        scheduler.apply({"jobs": [SHELL]})
    for step in (scheduler.pause, scheduler.pause, scheduler.resume, scheduler.delete):
        step("SHELL")
    assert audit() == [(f"job.{verb}", "shell") for verb in ("created", "paused", "resumed", "deleted")]


def test_slots_due_at_a_pause_are_recorded(scheduler):
    started = timezone.now() - timedelta(minutes=90)
    scheduler.save_job({**SHELL, "triggers": [{"every": "1h", "start": started}]})
    Trigger.objects.update(next_fire_at=started + timedelta(hours=1))
    scheduler.pause("shell")
    assert list(Execution.objects.values_list("status", "scheduled_at")) == [
        ("SKIPPED", started + timedelta(hours=1))
    ]


def test_a_view_shows_states_schedules_and_what_is_awaited(scheduler):
    follower = {"name": "z", "command": "true", "after": ["shell", "report"]}
    scheduler.apply({"semaphores": {"erp": 2}, "jobs": [{**SHELL, "semaphores": "erp"}, PYTHON, follower]})
    run = execution("shell", "RUNNING", held=[Semaphore.objects.get().id])
    Link.objects.filter(after__name="report").update(succeeded_execution_id=7)
    report, shell, z = scheduler.jobs()
    assert (report.state, report.last_status) == ("NORMAL", None)
    assert (shell.state, shell.triggers[0].state, shell.last_execution_id) == ("BLOCKED", "BLOCKED", run.id)
    assert "06:00" in shell.triggers[0].schedule
    assert shell.next_run == scheduler.upcoming("shell")[0]
    assert z.waiting_for == ("shell",)
    assert shell.model_dump(mode="json")["spec"]["semaphores"] == ["erp"]
    assert [(s.name, s.limit, s.holders, s.jobs) for s in scheduler.semaphores()] == [
        ("erp", 2, (run.id,), 1)
    ]


def test_a_broken_row_is_still_listed(scheduler):
    scheduler.save_job(SHELL)
    Trigger.objects.update(cron="0 0 31 2 *", state="ERROR", error="never", next_fire_at=None)
    (view,) = scheduler.jobs()
    assert (view.state, view.triggers[0].schedule, view.triggers[0].error) == ("ERROR", "0 0 31 2 *", "never")
    assert scheduler.upcoming("shell") == []


def test_pages_follow_on_and_cost_no_query_per_job(scheduler):
    scheduler.apply({"jobs": [{**SHELL, "name": f"j{n:02}"} for n in range(30)]})
    with CaptureQueriesContext(connection) as few:
        first = scheduler.jobs(limit=2)
    with CaptureQueriesContext(connection) as many:
        rest = scheduler.jobs(after=first[-1].name)
    assert [view.name for view in first + rest] == [f"j{n:02}" for n in range(30)]
    assert len(many) <= len(few)
    assert [view.name for view in scheduler.jobs(search="J07")] == ["j07"]


def test_upcoming_merges_the_triggers_that_are_not_paused(scheduler):
    triggers = [DAILY, {"cron": "0 18 * * *", "name": "evening"}]
    scheduler.save_job({**SHELL, "triggers": triggers})

    def hours():
        return [
            run.hour for run in scheduler.upcoming("shell", after=datetime(2031, 1, 1, tzinfo=UTC), count=3)
        ]

    assert hours() == [6, 18, 6]
    assert scheduler.pause("shell", trigger="Evening") == ["shell"]
    assert hours() == [6, 6, 6]
    with pytest.raises(NotFound, match=r"It has: .*evening"):
        scheduler.resume("shell", trigger="noon")


def test_a_renamed_job_keeps_its_id_and_cannot_take_a_used_name(scheduler):
    scheduler.apply({"jobs": [SHELL, PYTHON]})
    before = scheduler.job("shell")
    scheduler.save_job({**SHELL, "name": "bash"}, rename_from="shell")
    after = scheduler.job("bash")
    assert (after.id, after.triggers[0].id) == (before.id, before.triggers[0].id)
    with pytest.raises(Invalid) as refusal:
        scheduler.save_job({**SHELL, "name": "report"}, rename_from="bash")
    assert refusal.value.faults[0].path == ("name",)


def test_faults_of_one_job_start_at_its_own_keys(scheduler):
    with pytest.raises(Invalid) as refusal:
        scheduler.save_job({**SHELL, "triggers": [DAILY, {"at": "2001-01-01T00:00Z"}]})
    (fault,) = refusal.value.faults
    assert fault.path == ("triggers", 1, "at")
    assert "passado" in fault.worded("pt-BR")


def test_a_clone_starts_paused(scheduler):
    scheduler.save_job(SHELL)
    scheduler.clone("shell", "copy")
    assert (scheduler.job("copy").state, scheduler.job("copy").target) == ("PAUSED", "true")
    with pytest.raises(Invalid, match="already a job"):
        scheduler.clone("copy", "shell")


def test_what_is_in_use_or_declared_in_code_cannot_be_deleted(scheduler):
    scheduler.save_semaphore("erp", 1)
    scheduler.save_calendar("br", {"country": "br"})
    scheduler.save_job({**SHELL, "semaphores": ["erp"], "triggers": [{**DAILY, "calendar": "br"}]})
    catalog.apply(
        companies.resolve(), Document.parse({"jobs": [PYTHON]}), timezone.now(), declared_in_code=True
    )
    for delete, name in ((scheduler.delete_semaphore, "erp"), (scheduler.delete_calendar, "br")):
        with pytest.raises(Refused, match="used by 'shell'"):
            delete(name)
    with pytest.raises(Refused, match="code declares it"):
        scheduler.delete(["shell", "report"])
    assert [(view.spec.country, view.triggers) for view in scheduler.calendars()] == [("BR", 1)]
    scheduler.delete("shell")
    scheduler.delete_semaphore("ERP")
    scheduler.delete_calendar("br")
    assert scheduler.semaphores() == scheduler.calendars() == []


def test_each_role_does_only_its_part(scheduler, member):
    scheduler.apply({"semaphores": {"erp": 1}, "calendars": {"br": {}}, "jobs": [PYTHON]})
    viewer, operator = member("viewer"), member("operator", server_access=True)
    assert viewer.export().jobs[0].name == viewer.job("report").name
    for attempt in (
        lambda: viewer.pause("report"),
        lambda: viewer.resume("report"),
        lambda: operator.apply({"jobs": []}, dry_run=True),
        lambda: operator.save_job(PYTHON),
        lambda: operator.clone("report", "copy"),
        lambda: operator.delete("report"),
        lambda: operator.save_semaphore("erp", 2),
        lambda: operator.delete_semaphore("erp"),
        lambda: operator.save_calendar("br", {}),
        lambda: operator.delete_calendar("br"),
    ):
        with pytest.raises(Forbidden):
            attempt()
    assert operator.pause("report") == ["report"]


@pytest.mark.parametrize(
    "job",
    [
        {**SHELL, "name": "new"},
        {"name": "new", "http": "http://127.0.0.1/"},
        {"name": "new", "task": "t"},
        {"name": "report", "command": "true"},
        {**PYTHON, "name": "shell"},
        {**SHELL, "command": "false"},
        {**SHELL, "env": {"PATH": "."}},
        {**SHELL, "user": "root"},
        {**SHELL, "params": {"a": 1}},
        {**SHELL, "triggers": [{**DAILY, "params": {"a": 1}}]},
        {**SHELL, "triggers": [DAILY, {"every": 5, "params": {"a": 1}}]},
    ],
)
def test_deciding_what_runs_on_the_server_needs_server_access(scheduler, member, job):
    scheduler.apply({"jobs": [SHELL, PYTHON]})
    before = scheduler.export()
    with pytest.raises(Forbidden, match="server access"):
        member("admin").save_job(job)
    assert scheduler.export() == before
    assert member("admin", server_access=True).save_job(job).changes


def test_an_admin_without_server_access_still_schedules_commands_but_cannot_clone_them(scheduler, member):
    scheduler.save_job(SHELL)
    admin = member("admin")
    assert (
        len(admin.apply({"jobs": [{**SHELL, "timeout": 5, "triggers": [{"every": 9}]}, PYTHON]}).changes) == 2
    )
    with pytest.raises(Forbidden):
        admin.clone("shell", "copy")


def test_only_a_superuser_binds_tags(scheduler, member, configure):
    configure(ha_enabled=True)
    times = ("booted_at", "pinged_at", "responsive_until", "alive_until", "earlier_boots_alive_until")
    Executor.objects.create(uuid=uuid4(), boot_id=uuid4(), name="a", **dict.fromkeys(times, timezone.now()))
    admin = member("admin", server_access=True)
    with pytest.raises(Forbidden, match="superuser"):
        admin.apply({"tags": {"ERP": "a"}})
    assert not Tag.objects.exists()
    scheduler.apply({"tags": {"ERP": "a"}})
    assert admin.apply(admin.export()).changes == ()


def test_a_file_names_its_company(scheduler, member, configure):
    with pytest.raises(Invalid, match=r"line 1, company: .*multi-tenant mode is off"):
        scheduler.apply("company: acme")
    configure(multi_tenant_enabled=True)
    acme = {"company": "Acme", "jobs": [PYTHON]}
    scheduler.apply(acme, dry_run=True)
    with pytest.raises(NotFound):
        Scheduler(actor=member("admin").actor).apply(acme)
    with pytest.raises(Invalid, match="'default' was asked for"):
        Scheduler("default").apply(acme)
    assert not Company.objects.filter(slug="acme").exists()
    assert scheduler.apply(acme).company == "acme"
    assert (len(Scheduler("acme").jobs()), scheduler.jobs()) == (1, [])


def test_another_companys_jobs_do_not_exist(scheduler, member, configure):
    configure(multi_tenant_enabled=True)
    scheduler.apply({"company": "acme", "jobs": [PYTHON]})
    for outsider in (member("admin"), member("admin", asking_for="acme")):
        for method in ("job", "upcoming", "pause", "delete"):
            with pytest.raises(NotFound):
                getattr(outsider, method)("report")
    with pytest.raises(Invalid, match="no job named 'report'"):
        member("admin").save_job({"name": "spy", "python": "x", "after": "report"})
