"""Parameters are checked at the call, where the handler is known, and again at the run."""

import functools
from datetime import date, timedelta
from uuid import UUID

import pytest
from django.utils.functional import lazystr

from scheduler_project import Refused, Scheduler, around_job, job
from scheduler_project.testing import Simulation
from triggers import handlers

pytestmark = pytest.mark.django_db

USER, DAY = UUID(int=7), date(2027, 3, 1)


@pytest.fixture
def agenda():
    with Simulation() as simulation:
        yield simulation


@pytest.fixture
def remind():
    @job("remind")
    def remind(ctx, user_id: UUID, day: date):
        print(repr(user_id), repr(day))

    return remind


def save(**keys):
    Scheduler().apply({"jobs": [{"name": "saved", "python": "remind", **keys}]})


def test_values_are_stored_as_json_and_arrive_at_their_time(agenda, remind):
    tomorrow = agenda.now + timedelta(days=1)
    first = Scheduler().run(remind, {"user_id": USER}, data={"day": DAY}, at=tomorrow, key="first")
    assert first.params == {"user_id": str(USER), "day": "2027-03-01"}
    assert [one.key for one in agenda.scheduled(remind)] == ["first"]
    assert agenda.advance(hours=23) == []
    assert [one.id for one in agenda.advance(hours=1)] == [first.id]
    assert Scheduler().logs(first.id) == f"{USER!r} {DAY!r}\n"


@pytest.mark.parametrize(
    ("name", "params", "message"),
    [
        ("remind", {"user_id": USER, "dya": DAY}, "no parameter 'dya'. Did you mean 'day'"),
        ("remind", {}, "needs the parameter 'user_id'"),
        ("remind", {"user_id": 7, "day": DAY}, "The parameter 'user_id' does not fit remind"),
        ("saved", {"dya": DAY}, "no parameter 'dya'"),
    ],
)
def test_a_mistake_is_named_at_the_call(agenda, remind, name, params, message):
    save(params={"user_id": str(USER), "day": "2027-03-01"})
    with pytest.raises(Refused, match=message):
        Scheduler().run(name, params)
    with pytest.raises(Refused, match=f"Run number 2: .*{message}"):
        Scheduler().run_many(name, [{"params": {"user_id": USER, "day": DAY}}, {"data": params}])
    assert agenda.scheduled() == []


def test_a_saved_job_runs_with_a_value_that_does_not_convert(agenda, remind, caplog):
    save(args=[str(USER)])
    Scheduler().run_many("saved", [{"params": {"day": "today"}}] * 2)
    assert [record.job for record in caplog.records if record.msg == "run.parameter_passed_as_it_is"] == [
        "saved"
    ]
    assert [Scheduler().logs(one.id).splitlines()[-1] for one in agenda.run_due()] == [
        f"{USER!r} 'today'"
    ] * 2


def test_a_saved_jobs_decorator_may_take_a_parameter(agenda):
    def remind(ctx):
        pass

    job("remind")(functools.wraps(remind)(lambda ctx, verbose: remind(ctx)))
    save()
    Scheduler().run("saved", {"verbose": True})
    assert [one.status for one in agenda.run_due()] == ["SUCCESS"]


def test_a_secret_is_checked_only_at_the_run(agenda, remind):
    Scheduler().set_secret("DAY", "not-a-day")
    Scheduler().run(remind, {"user_id": USER, "day": {"secret": "DAY"}})
    [ended] = agenda.run_due()
    assert (ended.status, "The parameter 'day' does not fit remind" in ended.reason) == ("FAIL", True)


def test_a_lazy_text_is_stored_as_text(agenda, remind):
    assert Scheduler().run(remind, {"user_id": USER, "day": lazystr(DAY)}).params["day"] == "2027-03-01"


def test_a_name_is_checked_again_at_the_run(agenda, remind):
    Scheduler().run(remind, {"user_id": USER, "day": DAY})
    handlers.registered().clear()
    job("remind")(lambda ctx, user_id, days: None)
    [ended] = agenda.run_due()
    assert ended.reason == "Raised Refused: remind has no parameter 'day'. Did you mean 'days'?"


def test_a_renamed_handlers_one_offs_can_be_replayed_once_its_old_name_is_back(agenda, remind):
    Scheduler().run(remind, {"user_id": USER, "day": DAY})
    handlers.registered().clear()
    job("visits.remind")(remind)
    assert [one.status for one in agenda.run_due()] == ["NO_JOBINFO"]

    job("remind")(functools.partial(remind))
    Scheduler().replay_dead_letters("remind")
    assert [Scheduler().logs(one.id) for one in agenda.run_due()] == [f"{USER!r} {DAY!r}\n"]


def test_the_traceback_of_a_hook_begins_in_the_hook(agenda, remind):
    @around_job
    def hook(ctx):
        yield 1 / 0

    asked = Scheduler().run(remind, {"user_id": USER, "day": DAY})
    agenda.run_due()
    assert Scheduler().logs(asked.id).splitlines()[1].endswith("in hook")


def test_a_caller_without_the_code_checks_nothing(agenda, remind, configure):
    save()
    handlers.registered().clear()
    configure(job_modules=("not_on_this_server",))
    assert Scheduler().run("saved", {"dya": DAY}).params == {"dya": "2027-03-01"}


def test_a_definition_with_a_misspelt_parameter_gets_a_warning(remind, caplog):
    trigger = {"every": "1h", "params": {"dya": "2027-03-01"}}
    applied = Scheduler().apply({"jobs": [{"name": "saved", "python": "remind", "triggers": [trigger]}]})
    assert applied.warnings == ("remind has no parameter 'dya'. Did you mean 'day'?",)

    job("declared", every="1h", params={"dya": "2027-03-01"})(remind)
    with Simulation():
        hints = [record.hint for record in caplog.records if record.msg == "declaration.surprising"]
    assert hints == ["declared has no parameter 'dya'. Did you mean 'day'?"]
