"""The shop's own tests. They are not named test_*.py, so that Agenda's suite does not collect them."""

from uuid import UUID

import pytest
from django.test import TestCase

from scheduler_project import Scheduler, testing

from .jobs import Line, audit, restock
from .models import Count

LINE = Line(item=UUID(int=7), price="1.10")


def test_a_handler_by_itself(db):
    assert (
        testing.run(restock, {"line": LINE}, secrets={"SUPPLIER": "s3cret"}, company="south").result == "1.10"
    )
    assert Count.objects.get().shelf == "south 7 2.20"


@pytest.mark.agenda(now="2030-12-31T12:00Z", schedules=[audit])
def test_a_schedule_and_its_retry(agenda):
    ended = agenda.advance(days=1)
    assert [(one.status, one.started_at.hour) for one in ended] == [("FAIL", 10), ("SUCCESS", 11)]


@pytest.mark.django_db(transaction=True)
def test_steps_outside_a_transaction(agenda):
    steps = [
        {"name": "order", "python": "restock", "params": {"line": {"param": "line"}}},
        {"name": "count", "task": "stock.tasks.count", "args": [{"result": "order"}], "after": "order"},
    ]
    Scheduler().set_secret("SUPPLIER", "s3cret")
    Scheduler().apply({"jobs": [{"name": "delivery", "params": {"line": None}, "steps": steps}]})
    Scheduler().run("delivery", {"line": LINE}, key="first")
    assert [one.status for one in agenda.run_due()] == ["SUCCESS"] * 3
    assert [count.shelf for count in Count.objects.order_by("id")] == ["default 7 2.20", "1.10 top"]


class WithoutTheFixture(TestCase):
    def test_a_hooks_transaction_is_rolled_back(self):
        with testing.Simulation() as agenda:
            Scheduler().run(restock, {"line": LINE})
            [ended] = agenda.run_due()
        assert ("no secret 'SUPPLIER'" in ended.reason, Count.objects.count()) == (True, 0)
