from datetime import timedelta

from orchestration.scheduling import declarations
from scheduler_project import job
from triggers import handlers


def test_a_declared_schedule_that_may_surprise_is_logged(engine, monkeypatch, caplog):
    monkeypatch.setattr(handlers, "_handlers", {})
    job("noon", cron="0 0 12 * ?")(print)
    declarations.sync(engine.boot, watched_for=timedelta(hours=1))
    (record,) = [one for one in caplog.records if one.message == "declaration.surprising"]
    assert "minute 0, hour 0, day 12" in record.hint
