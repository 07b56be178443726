"""A project's own `PeriodicTask` rows, under several Beats."""

from datetime import timedelta

import pytest
import time_machine
from celery import Celery
from django.utils import timezone
from django_celery_beat.models import IntervalSchedule, PeriodicTask

from orchestration.beat import AgendaScheduler

pytestmark = pytest.mark.django_db


class Beat(AgendaScheduler):
    producer = None

    def __init__(self, sent, **conf):
        app = Celery(set_as_current=False, fixups=())
        app.conf.update(result_expires=None, **conf)
        super().__init__(app)
        self.sent = sent

    def apply_async(self, entry, **_):
        self.sent.append(entry.name)

    def turn(self):
        while self._tick_periodic_tasks() == 0:
            pass


@pytest.fixture
def an_hour_later():
    with time_machine.travel(timezone.now()) as clock:
        yield lambda: clock.shift(timedelta(hours=1, seconds=1))


def hourly(name, **fields):
    every_hour = IntervalSchedule.objects.create(every=1, period="hours")
    return PeriodicTask.objects.create(name=name, task="shop.tidy", interval=every_hour, **fields)


def turn(*beats):
    for beat in beats:
        beat.turn()


def test_a_row_and_a_beat_schedule_entry_fire_once_whichever_beat_is_first(an_hour_later):
    sent = []
    hourly("row")
    entries = {"entry": {"task": "shop.tidy", "schedule": 3600}}
    one, other = Beat(sent, beat_schedule=entries), Beat(sent, beat_schedule=entries)
    turn(one, other)
    for hours, order in enumerate([(one, other), (other, one), (other, one), (one, other)], 1):
        an_hour_later()
        turn(*order, *order)
        assert sorted(sent) == ["entry"] * hours + ["row"] * hours


def test_a_beat_that_slept_through_a_run_sends_the_next_on_time(an_hour_later):
    sent = []
    hourly("row")
    awake, asleep = Beat(sent), Beat(sent)
    turn(awake, asleep)
    an_hour_later()
    turn(awake)
    an_hour_later()
    turn(asleep)
    assert sent == ["row", "row"]


def test_the_first_row_ever_is_noticed():
    sent = []
    beat = Beat(sent)
    turn(beat, beat)
    hourly("row", last_run_at=timezone.now() - timedelta(hours=2))
    turn(beat)
    assert sent == ["row"]


def test_a_one_off_fires_once_and_a_disabled_row_not_at_all(an_hour_later):
    sent = []
    hourly("once", one_off=True)
    hourly("disabled")
    beats = Beat(sent), Beat(sent)
    turn(*beats)
    PeriodicTask.objects.filter(name="disabled").update(enabled=False)  # Which tells no Beat.
    for _ in range(3):
        an_hour_later()
        turn(*beats)
    assert sent == ["once"]
