"""With the real SDK. Its integrations patch a whole process, so they are tried only in test_adoption.py."""

import json
import sys

import pytest
import sentry_sdk

from scheduler_project import Scheduler, job
from scheduler_project.testing import Simulation
from tests.support.sentry import SentryReceiver

pytestmark = pytest.mark.django_db

SECRET = "first line of the key\n" + "0123456789abcdef" * 20
PIN = "pin-4711"


@pytest.fixture
def sentry():
    def own_callback(event, hint):
        return None if event.get("message") == "unwanted" else event

    with SentryReceiver() as receiver:
        sentry_sdk.init(
            receiver.dsn,
            default_integrations=False,
            before_send=own_callback,
            max_value_length=100,
            http_proxy="",
        )
        yield receiver
        sentry_sdk.get_client().close()
        sentry_sdk.get_global_scope().set_client(None)


def test_each_run_reports_under_its_own_name_and_no_secret_leaves(sentry):
    @job("pays")
    def pays(ctx, key, attempt):
        pin = ctx.secret("PIN")
        sentry_sdk.add_breadcrumb(message=f"{attempt} with {pin}", data={pin: [pin.encode()]})
        sentry_sdk.capture_message("unwanted")
        sentry_sdk.capture_message(f"trying {pin}")
        raise ValueError(f"the bank refused {pin}")

    job("exits")(lambda ctx: sys.exit(3))
    with Simulation() as agenda:
        scheduler = Scheduler()
        scheduler.set_secret("KEY", SECRET)
        scheduler.set_secret("PIN", PIN)
        jobs = [
            {"name": name, "python": "pays", "params": {"key": {"secret": "KEY"}, "attempt": name}}
            for name in ("first", "second")
        ]
        scheduler.apply({"jobs": [*jobs, {"name": "exits", "python": "exits"}]})
        ids = [scheduler.run(name).id for name in ("first", "second", "exits")]
        assert [one.status for one in agenda.run_due()] == ["FAIL"] * 3
    sentry_sdk.flush(30)

    events = sentry.events
    assert [(one["tags"]["agenda.job"], one.get("message")) for one in events] == [
        (name, message) for name in ("first", "second") for message in ("trying ***", None)
    ]
    assert events[3]["tags"].items() >= {"agenda.company": "default", "agenda.execution": str(ids[1])}.items()
    assert [crumb["message"] for crumb in events[3]["breadcrumbs"]["values"]] == ["second with ***"]
    [error] = events[3]["exception"]["values"]
    assert (error["value"], error["mechanism"]["handled"]) == ("the bank refused ***", False)
    [frame] = error["stacktrace"]["frames"]
    assert (frame["function"], frame["vars"]["key"].strip("'")) == ("pays", "***")
    sent = json.dumps(events)
    assert not [part for part in (PIN, "first line", "0123456789abcdef") if part in sent]
