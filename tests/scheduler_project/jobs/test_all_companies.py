"""`Scheduler.all_companies()` and `--all-companies`."""

import random
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from executors import companies
from executors.access import Actor, Grant
from executors.errors import Forbidden, NotFound, Refused
from executors.models import Company, Executor, Tag
from orchestration.models import AuditEntry, Execution
from scheduler_project.facade import Scheduler
from tests.console.conftest import an_execution, an_executor
from tests.scheduler_project.jobs.test_cli import agenda  # noqa: F401
from triggers.models import Job, Trigger

SYNC = {"name": "sync", "python": "f", "triggers": [{"name": "nightly", "cron": "0 3 * * *"}]}
BILL = {"name": "bill", "python": "f"}


@pytest.fixture
def everyone(db, configure):
    """The default company has no job, and globex writes its job's name in another case."""
    configure(multi_tenant_enabled=True)
    companies.resolve()
    for slug, jobs in {
        "acme": [SYNC, BILL],
        "globex": [SYNC | {"name": "Sync"}],
        "hooli": [BILL],
        "initech": [SYNC, BILL],
    }.items():
        Scheduler().add_company(slug)
        Scheduler(slug).apply({"jobs": jobs})
    return Scheduler().all_companies()


def member_of(**roles):
    grants = {companies.resolve(slug).pk: Grant(role) for slug, role in roles.items()}
    return Scheduler(actor=Actor("ana", "api", grants=grants)).all_companies()


def paused():
    return sorted(f"{job.company.slug}/{job.name}" for job in Job.objects.filter(paused=True))


def test_a_change_passes_over_companies_without_the_job_and_those_where_the_role_is_too_low(everyone):
    done = member_of(acme="operator", globex="admin", hooli="admin", initech="viewer").pause(" SYNC ")

    assert done.results == {"acme": ["sync"], "globex": ["Sync"]}
    assert (done.without_job, done.not_allowed) == (["hooli"], ["initech"])
    assert paused() == ["acme/sync", "globex/Sync"]
    audited = AuditEntry.objects.filter(action="job.paused").order_by("id")
    assert list(audited.values_list("company__slug", "actor")) == [("acme", "ana"), ("globex", "ana")]


def test_what_no_company_can_do_is_refused(everyone):
    with pytest.raises(Forbidden):
        member_of(acme="viewer", hooli="admin").pause("sync")
    with pytest.raises(NotFound, match=r"No company has a job named 'bil'\. Did you mean 'bill'"):
        everyone.pause(["sync", "bil"])
    with pytest.raises(NotFound, match=r"named 'sync'\.$"):
        member_of(hooli="admin").run("sync")
    with pytest.raises(NotFound, match="has no trigger 'hourly'"):
        everyone.pause("sync", trigger="hourly")
    assert paused() == []


def test_a_company_without_the_trigger_is_passed_over(everyone):
    Scheduler("initech").save_job(SYNC | {"triggers": []})

    done = everyone.pause("sync", trigger="nightly")

    assert (list(done.results), done.without_job) == (["acme", "globex"], ["default", "hooli", "initech"])


def test_one_companys_refusal_undoes_the_others(everyone):
    Scheduler("initech").save_job({"name": "sync", "command": "true"})

    with pytest.raises(Refused, match=r"take parameters\. That was in initech, and no company was changed"):
        everyone.run("sync", {"day": 1})
    assert not Execution.objects.exists()


@pytest.mark.parametrize("slugs", [None, ("acme", "initech")], ids=["superuser", "member"])
def test_pages_of_history_are_those_of_one_list_in_order(everyone, slugs):
    draw, now = random.Random(1), timezone.now()
    jobs = list(Job.objects.order_by("id"))
    rows = []
    for job in draw.choices(jobs, weights=[20, 1, 3, 1, 1, 8], k=90):
        at, status = now - timedelta(seconds=draw.randrange(25)), draw.choice(["SUCCESS", "FAIL", "RUNNING"])
        times = dict.fromkeys(("scheduled_at", "due_at", "prepared_at"), at)
        ended = {"finished_at": None if status == "RUNNING" else at, "dead_letter": status == "FAIL"}
        own = {"company": job.company, "job": job, "job_name": job.name, "executor_name": draw.choice("ab")}
        rows.append(Execution.objects.create(status=status, **own, **times, **ended))
    rows = [row for row in rows if not slugs or row.company.slug in slugs]
    rows.sort(key=lambda row: (row.prepared_at, row.pk), reverse=True)
    scope = member_of(**dict.fromkeys(slugs, "viewer")) if slugs else everyone
    since = now - timedelta(seconds=10)

    for limit, asked, matches in [
        (
            2,
            {"status": "FAIL", "executor": "b"},
            lambda row: (row.status, row.executor_name) == ("FAIL", "b"),
        ),
        (3, {"job": "bill"}, lambda row: row.job_name == "bill"),
        (4, {"job": "sync", "dead_letters": True}, lambda row: row.job_name != "bill" and row.dead_letter),
        (9, {"status": ["RUNNING", "FAIL"]}, lambda row: row.status != "SUCCESS"),
        (9, {"scheduled_since": since}, lambda row: row.scheduled_at >= since),
        (15, {}, lambda row: True),
    ]:
        found = []
        while page := scope.history(**asked, limit=limit, before=found[-1].cursor if found else None):
            found += page
        assert found
        assert [(one.company, one.id) for one in found] == [
            (row.company.slug, row.pk) for row in rows if matches(row)
        ], asked


def test_history_finds_a_step_and_a_deleted_job(everyone):
    closing = {"name": "closing", "steps": [{"name": "bank", "python": "f"}]}
    Scheduler("acme").save_job(closing)
    step = an_execution("sync")
    Execution.objects.filter(pk=step.pk).update(job=Job.with_steps.get(name="closing/bank"))
    Scheduler("acme").save_job(closing | {"steps": [{"name": "bank", "python": "g"}]})
    left = an_execution("bill", company="hooli")
    for slug in ("acme", "hooli", "initech"):
        Scheduler(slug).delete("bill")

    assert [one.id for one in everyone.history("Closing/Bank")] == [step.pk]
    assert [one.id for one in everyone.history("bill")] == [left.pk]


def test_dead_letters_are_replayed_and_dismissed_where_the_role_allows(everyone):
    dead = {
        slug: an_execution("bill", "FAIL", company=slug, dead_letter=True).pk
        for slug in ("acme", "hooli", "initech")
    }
    ana = member_of(acme="operator", initech="viewer")
    with pytest.raises(NotFound):
        ana.dismiss(dead["hooli"])
    with pytest.raises(Forbidden):
        ana.dismiss(dead["acme"], dead["initech"])
    assert len(everyone.dead_letters()) == 3

    assert dict(ana.replay_dead_letters("bill")) == {"replayed": 1, "passed_over": 1, "remaining": 0}
    assert dict(everyone.replay_dead_letters(limit=1)) == {"replayed": 1, "passed_over": 0, "remaining": 1}
    assert [one.company for one in everyone.dead_letters()] == ["initech"]


def test_approvals_and_old_values_go_by_the_role_in_each_company(everyone):
    for slug in ("acme", "hooli", "initech"):
        an_execution("bill", "PREPARING", company=slug, gate="wait:approval", wait_for={"approval": "admin"})
        Scheduler(slug).save_job(BILL | {"description": "New"})
    ana = member_of(acme="admin", initech="operator")

    assert [one.company for one in ana.approvals()] == ["acme"]
    changes = [one for one in ana.audit(job="bill") if one.action == "job.updated"]
    assert [(one.company, bool(one.differences)) for one in changes] == [("initech", False), ("acme", True)]


def test_with_multi_tenant_mode_off_there_is_only_the_default_company(everyone, configure):
    an_execution("sync")
    configure(multi_tenant_enabled=False)

    assert (everyone.jobs(), everyone.history()) == ([], [])
    assert list(everyone.hold().results) == ["default"]


def test_the_grid_tells_how_each_job_stands(everyone):
    an_execution("sync", "FAIL", ago=90)
    an_execution("sync", "SUCCESS")
    an_execution("bill", "FAIL", ago=40 * 86400)
    an_execution("bill", "INTERRUPTED", reason="stopped")
    an_execution("bill", "PREPARING", company="initech", ago=3600)
    Trigger.objects.filter(job__company__slug="initech").update(state="ERROR", next_fire_at=None)
    Scheduler("hooli").pause("bill")
    Scheduler("globex").hold()

    grid = everyone.grid()

    assert [(row.slug, {job: cell.state for job, cell in row.cells.items()}) for row in grid.companies] == [
        ("initech", {"bill": "LATE", "sync": "ERROR"}),
        ("acme", {"bill": "FAIL", "sync": "SUCCESS"}),
        ("default", {}),
        ("globex", {"Sync": None}),
        ("hooli", {"bill": None}),
    ]
    assert dict(grid.jobs[0]) == {"name": "bill", "companies": 3, "broken": 2, "paused": 1}
    assert [row.slug for row in grid.companies if row.on_hold] == ["globex"]
    assert [row.slug for row in everyone.grid(job="SY", only_broken=True).companies] == ["initech"]
    assert [row.slug for row in everyone.grid(job="bill", offset=2).companies] == ["hooli"]
    first = everyone.grid(limit=1)
    assert ([job.name for job in first.jobs], first.more_jobs) == (["bill", "sync"], 1)
    assert member_of(acme="viewer", hooli="viewer").grid(company="Hoo").jobs[0].broken == 0


def test_the_number_of_queries_does_not_grow_with_the_companies(everyone):
    def count():
        for job in Job.objects.filter(name="bill"):
            an_execution("bill", "FAIL", company=job.company.slug, dead_letter=True)
        with CaptureQueriesContext(connection) as queries:
            everyone.history(), everyone.dead_letters("bill"), everyone.jobs()
            everyone.grid(), everyone.audit(), everyone.hold_state()
        return len(queries)

    few = count()
    for number in range(5):
        Scheduler().add_company(f"more-{number}")
        Scheduler(f"more-{number}").apply({"jobs": [SYNC, BILL]})
    assert count() == few


def test_the_command_line_acts_and_lists_in_every_company(everyone, agenda):  # noqa: F811
    told = agenda("pause", "sync", "--all-companies")
    assert told.stdout == "Paused sync in 2 companies.\nPaused Sync in 1 company.\n"
    assert told.stderr == "Passed over 2 companies without it: default, hooli.\n"
    assert agenda("pause", "sync", "--all-companies").stdout == "Already paused.\n"
    agenda("resume", "sync", "bill", "--all-companies")
    assert paused() == []
    agenda("pause", "sync", "--all-companies", "--company", "acme", code=2)

    runs = agenda("run", "bill", "--all-companies", "--json")
    assert [one["company"] for one in runs] == ["acme", "hooli", "initech"]
    Scheduler("hooli").set_secret("KEY", "value")
    Scheduler("hooli").save_alerts(["ops@example.com"], job="bill")
    Scheduler("hooli").set_group("oncall", "viewer")
    agenda("run", "bill", "--all-companies", "--at", "2100-01-01T00:00Z", "--key", "k")
    agenda("alerts", "list", "nothing", "--all-companies", code=1)
    for listing in (
        ["jobs", "bill"],
        ["history"],
        ["audit", "bill"],
        ["secrets"],
        ["members"],
        ["one-offs", "bill"],
        ["alerts", "list", "bill"],
    ):
        heading, *lines = agenda(*listing, "--all-companies").stdout.splitlines()
        assert heading.startswith("COMPANY")
        assert any(line.startswith("hooli ") for line in lines), listing
        assert "hooli" in {one["company"] for one in agenda(*listing, "--all-companies", "--json")}


def test_what_was_begun_in_every_company_can_be_ended_so(everyone, agenda):  # noqa: F811
    agenda("run", "bill", "--all-companies", "--at", "2100-01-01T00:00Z", "--key", "k")
    Scheduler("acme").cancel("bill", key="k")
    cancel = ("cancel", "bill", "--key", "k", "--all-companies")
    assert agenda(*cancel).stdout.endswith("with the key k in 2 companies.\n")
    agenda(*cancel, code=1)

    waiting = Scheduler("hooli").run("bill").id
    assert "SKIPPED" in agenda("stop", waiting, "--all-companies").stdout


def test_what_lasts_a_time_ends_at_one_instant_in_all(everyone):
    hour = timedelta(hours=1)
    for done in (everyone.hold(hour), everyone.silence("bill", duration=hour, reason="Upgrade")):
        assert len({one.until for one in done.results.values()}) == 1
    with pytest.raises(Refused, match=r"characters\.$"):
        everyone.silence(duration=hour, reason=" ")


def test_holds_are_summed_up_and_listed_one_by_one(everyone, agenda):  # noqa: F811
    def told(*words):
        return agenda("hold", *words, "--all-companies").stdout.splitlines()

    [begun] = told("on")
    assert begun.startswith("acme, default, globex and 2 more are on hold")
    assert begun.endswith("until `agenda hold off --all-companies`.")
    for slug in ("default", "hooli", "initech"):
        Scheduler(slug).end_hold()
    assert [line.partition(" on hold")[0] for line in told()] == [
        "acme is",
        "default, hooli, initech are not",
        "globex is",
    ]
    assert told("off") == ["acme, globex are no longer on hold.", "default, hooli, initech are not on hold."]


@pytest.mark.parametrize("listing", ["jobs", "dead-letters", "silence", "secrets"])
def test_an_empty_list_of_the_default_company_does_not_pass_for_that_of_all(everyone, agenda, listing):  # noqa: F811
    assert "Add --all-companies" in agenda(listing).stderr
    for chosen in (["--company", "default"], ["--all-companies"]):
        assert "Add --all-companies" not in agenda(listing, *chosen).stderr


def test_waiting_for_a_run_in_every_company_fails_if_one_does(everyone, agenda, monkeypatch):  # noqa: F811
    def worker(seconds):
        Execution.objects.update(status="SUCCESS", reason="completed", finished_at=timezone.now())
        Execution.objects.filter(company__slug="hooli").update(status="FAIL")

    monkeypatch.setattr("scheduler_project.facade.history.time.sleep", worker)

    told = agenda("run", "bill", "--all-companies", "--wait", code=1)

    assert "It did not succeed in 1 company: hooli." in told.stderr


@pytest.mark.parametrize("ha", [True, False])
def test_the_list_of_executors_stays_short_with_300_companies(db, configure, agenda, ha):  # noqa: F811
    configure(multi_tenant_enabled=True, ha_enabled=ha)
    an_executor("a")
    server = Executor.objects.get()
    made = Company.objects.bulk_create(Company(slug=f"customer-{n}", primary=server) for n in range(300))
    Tag.objects.bulk_create(Tag(company=company, name="ERP", executor=server) for company in made)

    [_, line] = agenda("executors").stdout.splitlines()

    assert len(line) < 200
    assert ("ERP in 300 companies" if ha else "300 companies") in line
    assert len(agenda("executors", "--json")[0]["primary_of"]) == 300
