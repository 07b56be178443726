from datetime import timedelta

import pytest

from orchestration.scheduling import declarations
from scheduler_project import job
from triggers import handlers
from triggers.models import Job


@pytest.mark.parametrize(
    ("keys", "hint"),
    [
        ({"cron": "0 0 12 * ?"}, "minute 0, hour 0, day 12"),
        ({"every": "1M"}, "1M"),
        ({"triggers": [{"every": "1M"}]}, "1M"),
        ({"every": "1h", "timeout": "1M"}, "1M"),
        ({"at": "2090-03-12T02:30", "timezone": "America/New_York"}, "The clock skips"),
    ],
)
def test_a_declared_value_that_may_surprise_is_logged_once(engine, monkeypatch, caplog, keys, hint):
    monkeypatch.setattr(handlers, "_handlers", {})
    job("odd", **keys)(print)
    for _ in range(2):
        declarations.sync(engine.boot, watched_for=timedelta(hours=1))
    (record,) = [one for one in caplog.records if one.message == "declaration.surprising"]
    assert hint in record.hint
    assert Job.objects.get().name == record.job == "odd"
