"""Home says no less than is wrong, and no more."""

from datetime import timedelta
from html import unescape

from orchestration.models import Execution
from tests.console.conftest import an_execution, an_executor, url


def in_trouble(page):
    return [(one.latest.job, one.recovered) for one in page.context["troubles"].shown]


def test_no_number_of_closed_days_hides_a_timeout(signed_in):
    an_execution("report", "INTERRUPTED", reason="timeout", ago=900)
    skip = an_execution("backup", "SKIPPED", reason="weekend")
    copied = Execution.objects.filter(pk=skip.pk).values().get() | {"id": None}
    Execution.objects.bulk_create(Execution(**copied) for _ in range(600))
    client = signed_in("viewer")

    home = client.get(url(""))

    assert in_trouble(home) == [("report", False)]
    assert (home.context["total"], home.context["went_wrong"]) == (602, 1)
    link = f"{url('history/')}?status=went_wrong&{home.context['whole_day']}"
    assert link in unescape(home.text)
    assert [one.job for one in client.get(link).context["executions"]] == ["report"]


def test_a_run_of_more_than_a_day_that_has_just_failed_is_trouble(signed_in):
    an_execution("report", "FAIL", ago=90_000, took=89_000)
    an_execution("backup", "FAIL", ago=90_000)

    assert in_trouble(signed_in("viewer").get(url(""))) == [("report", False)]


def test_a_failure_says_when_it_is_being_tried_again(acme, signed_in):
    failed, client = an_execution("report", "FAIL"), signed_in("viewer")
    an_execution("report", "RUNNING")  # Another slot.
    assert "is being tried again" not in client.get(url("")).text

    [again] = acme.replay(failed.pk)
    assert f'href="{url(f"executions/{again.id}/")}">is being tried again' in client.get(url("")).text
    acme.stop(again.id)
    assert "is being tried again" not in client.get(url("")).text
    acme.replay(again.id)
    assert "is being tried again" in client.get(url("")).text


def test_jobs_that_have_not_recovered_come_first_and_the_rest_are_counted(acme, signed_in):
    names = [f"job-{number}" for number in range(10)]
    acme.apply({"jobs": [{"name": name, "python": "f"} for name in names]})
    for name in names:
        an_execution(name, "FAIL", ago=100)
    for name in names[6:]:
        an_execution(name, ago=50)
    backfilled = an_execution("job-0", ago=50, cause="backfill")
    Execution.objects.filter(pk=backfilled.pk).update(scheduled_at=backfilled.due_at - timedelta(days=3))

    home = signed_in("viewer").get(url(""))

    assert in_trouble(home) == [(name, False) for name in names[5::-1]] + [("job-9", True), ("job-8", True)]
    assert "And 2 more." in home.text


def test_a_backfills_queue_is_late_only_if_nothing_can_run_it(signed_in):
    server = an_executor("server-a")
    for _ in range(3):
        an_execution("report", "PREPARING", ago=900, cause="backfill", executor=server)
        an_execution("backup", "PREPARING", ago=900, cause="backfill")

    late = signed_in("viewer").get(url("")).context["late"]

    assert [(one.first.job, one.times) for one in late.shown] == [("backup", 3)]


def test_every_list_says_how_many_it_leaves_out(acme, signed_in):
    names = [f"job-{number}" for number in range(19)]
    acme.apply({"semaphores": dict.fromkeys(names, 1), "jobs": [{"name": n, "python": "f"} for n in names]})
    for name in names:
        an_execution(name, "RUNNING")
        an_execution(name, "PREPARING", ago=900)

    home = signed_in("viewer").get(url("")).text

    assert [f"And {count} more." in home for count in (3, 11, 13)] == [True] * 3
