"""The messages that wake an executor."""

from uuid import uuid4

from celery import Celery

from orchestration import wakes


def test_a_wake_is_no_event_for_flower(monkeypatch):
    app, queue = Celery(broker="memory://", set_as_current=False, fixups=[]), str(uuid4())
    app.conf.update(task_send_sent_event=True, task_routes=[wakes.route_wake])
    monkeypatch.setattr(wakes, "_sender", wakes._Sender(lambda: app))
    with app.connection() as connection:
        channel = connection.default_channel
        events = app.events.Receiver(channel).queue(channel)
        events.declare()

        assert wakes.send({queue: 1})
        assert wakes.queue_named(queue)(channel).get().headers["task"] == wakes.TASK
        assert events.get() is None
        app.send_task("ordinary")
        assert events.get().payload["name"] == "ordinary"
