import pytest

from executors.access import Actor, Grant
from executors.errors import Forbidden
from executors.models import FeatureFloor
from scheduler_project import Scheduler
from triggers.specs import Invalid, JobSpec


def job(wait_for, **keys):
    return {"name": "a", "python": "f", "wait_for": wait_for, **keys}


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        ({"File": " /in/março*.txt ", "stable-for": 90}, {"file": "/in/março*.txt", "stable_for": "1m30s"}),
        ({"check": "a\r\nb", "every": "5m", "timeout": "60s"}, {"check": "a\nb", "every": "5m"}),
        ({"approval": "Operator"}, {"approval": "operator"}),
    ],
)
def test_it_is_read_as_typed_exported_and_needs_feature_level_1(db, typed, stored):
    scheduler = Scheduler()
    scheduler.save_job(job(typed))
    assert scheduler.job("a").spec.as_data()["wait_for"] == stored
    assert scheduler.apply(scheduler.export()).changes == ()
    assert FeatureFloor.objects.get().level == 1


@pytest.mark.parametrize(
    ("wait_for", "key", "message"),
    [
        ("approval", (), "Expected keys with their values"),
        ({}, (), "needs one of file, check or approval"),
        ({"file": "a", "approval": "admin"}, ("approval",), "waits for one thing"),
        ({"file": "/in/"}, ("file",), "one file's path"),
        ({"file": "a", "timeout": "1m"}, ("timeout",), "goes only with `check`"),
        ({"check": " "}, ("check",), "is empty"),
        ({"check": "true", "every": 0}, ("every",), "1s or more"),
        ({"check": "true", "timeout": "4h"}, ("timeout",), "at most 10m"),
        ({"approval": "operater"}, ("approval",), "Did you mean 'operator'"),
        ({"path": "a"}, ("path",), "Did you mean 'file'"),
    ],
)
def test_a_fault_is_named_by_its_key(wait_for, key, message):
    with pytest.raises(Invalid) as raised:
        JobSpec.parse(job(wait_for))
    [fault] = raised.value.faults
    assert fault.path == ("wait_for", *key)
    assert message in fault.message


@pytest.mark.parametrize("wait_for", [{"file": "/etc/*"}, {"check": "true"}])
def test_a_file_or_a_check_needs_server_access_and_an_approval_does_not(db, wait_for):
    admin = Scheduler(actor=Actor("ana", "api", grants={Scheduler()._company.pk: Grant("admin")}))
    admin.save_job(job({"approval": "admin"}))
    with pytest.raises(Forbidden):
        admin.save_job(job(wait_for))
    Scheduler().save_job(job(wait_for))
    admin.save_job(job(wait_for, description="The wait is as it was."))
    for change in (lambda: admin.clone("a", "b"), lambda: admin.save_job(job(None))):
        with pytest.raises(Forbidden):
            change()
    for keys in ({"steps": [job(wait_for)]}, {"steps": [job(None)], "wait_for": wait_for}):
        with pytest.raises(Forbidden):
            admin.save_job({"name": "whole", **keys})
