"""The forecast's arithmetic, with no database."""

from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from itertools import takewhile

from hypothesis import example, given, settings
from hypothesis import strategies as st

from orchestration.forecast import runs as playing
from orchestration.forecast.demand import add_up
from orchestration.forecast.runs import Run, Work, play
from triggers.schedules import Cron, Every, Timetable, zone
from triggers.specs import CalendarSpec

SINCE = datetime(2027, 3, 1, 0, 0, 30, tzinfo=UTC)
DAY, UTC_ZONE = 86400, zone("UTC")


def cron(expression, **options):
    return Timetable(Cron(expression), UTC_ZONE, **options)


def spans(works, span=DAY):
    runs, _ = play(works, SINCE, SINCE, span, 96)
    return [(run.work.job, (run.start + 30) / 60, (run.end + 30) / 60) for run in runs]


def test_overlap_decides_what_becomes_of_a_slot_that_finds_its_job_running():
    def minutes(overlap):
        return [span[1:] for span in spans([Work(1, 1, 900, overlap, timetable=cron("10,20,30 0 1 * *"))])]

    assert minutes("allow") == [(10, 25), (20, 35), (30, 45)]
    assert minutes("forbid") == [(10, 25), (30, 45)]
    assert minutes("queue") == [(10, 25), (25, 40), (40, 55)]
    assert minutes("replace") == [(10, 20), (20, 30), (30, 45)]


def test_a_chain_starts_when_the_last_of_its_jobs_ends():
    works = [
        Work(1, 1, 600, timetable=cron("0 1 * * *")),
        Work(2, 1, 60, timetable=cron("5 1 * * *")),
        Work(3, 1, 60, after=frozenset({1, 2})),
        Work(4, 1, 60, after=frozenset({3})),
        Work(5, 1, 60, after=frozenset({1, 99})),
    ]
    assert spans(works) == [(1, 60, 70), (2, 65, 66), (3, 70, 71), (4, 71, 72)]


def test_closed_days_ask_for_nothing():
    closed = CalendarSpec(closed=[date(2027, 3, 1)]).business_calendar()
    works = [Work(1, 1, 1, timetable=cron(text, calendar=closed)) for text in ("0 9 * * *", "* * * * * ?")]
    assert play(works, SINCE, SINCE, DAY - 60, 96) == ([], [])


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(
    st.sampled_from(["0 * * * *", "55 23 * * *", "0 0 * * *", "*/20 0,23 * * *"]),
    st.lists(st.integers(0, 7200), min_size=1, max_size=4),
    st.none() | st.tuples(st.integers(-200, 1500), st.integers(1, 90)),
    st.sampled_from([3600, DAY]),
)
@example("0 * * * *", [0, 1800], (80, 20), DAY)  # Only a shifted slot falls within the blackout.
@example("0 * * * *", [1800], (-5, 5), 3600)  # It is over, and held only a slot's time before its shift.
def test_jobs_that_share_a_timetable_are_each_due_as_their_own_spread_says(text, shifts, blackout, span):
    calendar = None
    if blackout:
        start = SINCE + timedelta(minutes=blackout[0])
        window = {"start": start, "end": start + timedelta(minutes=blackout[1])}
        calendar = CalendarSpec(blackouts=[window]).business_calendar()
    shared = cron(text, calendar=calendar)
    works = [Work(job, 1, 0.5, timetable=shared, shift=shift) for job, shift in enumerate(shifts)]

    runs, streams = play(works, SINCE, SINCE, span, 96)

    for job, shift in enumerate(shifts):
        own, until = replace(shared, offset=timedelta(seconds=shift)), SINCE + timedelta(seconds=span)
        slots = list(takewhile(lambda slot, until=until: slot.due_at < until, own.slots(SINCE)))
        due = [(slot.due_at - SINCE).total_seconds() for slot in slots if not slot.closure]
        assert [run.start for run in runs if run.work.job == job] == due
    assert streams == []


def test_a_long_spread_makes_no_steady_load_of_a_job_of_every_minute():
    works = [Work(job, 1, 1, timetable=cron("* * * * *"), shift=job * 5399) for job in range(2)]
    runs, streams = play(works, SINCE, SINCE, DAY, 96)
    assert (len(runs), streams) == (2 * 1440, [])


def test_a_steady_load_begins_after_its_spread():
    works = [Work(job, 1, 1, timetable=cron("* * 1 * * ?"), shift=job * 1800) for job in range(2)]
    _, streams = play(works, SINCE - timedelta(seconds=30), SINCE, 4 * 3600, 8)
    heavy = [(one.work.job, one.start) for one in streams if one.runs > 1]
    assert heavy == [(0, 3600), (0, 5400), (1, 5400), (1, 7200)]


def test_a_job_of_every_second_is_a_steady_load():
    every_second = Timetable(Every(timedelta(seconds=1), SINCE), UTC_ZONE)
    works = [Work(1, 1, 2.5, "allow", timetable=every_second), Work(2, 1, 4, timetable=every_second)]
    runs, streams = play(works, SINCE, SINCE, DAY, 96)
    buckets = add_up(runs, streams, 2, 96, 900)
    assert runs == []
    assert {(bucket.runs, bucket.busy / 900, bucket.peak) for bucket in buckets} == {(900 + 225, 3.5, 4)}


def test_runs_beyond_the_limit_are_averaged_and_none_is_lost(monkeypatch):
    monkeypatch.setattr(playing, "MOST_RUNS", 100)
    works = [Work(job, 1, 1, timetable=cron("*/5 * * * *" if job else "0 * * * *")) for job in range(4)]
    runs, streams = play(works, SINCE, SINCE, DAY, 96)
    assert (len(runs), sum(stream.runs for stream in streams)) == (24, 3 * 288)


def test_a_steady_load_beyond_a_semaphore_is_aborted_in_proportion():
    every_second = Timetable(Every(timedelta(seconds=1), SINCE), UTC_ZONE)
    works = [Work(1, 1, 4, "allow", timetable=every_second, aborts_when_full=True)]
    buckets = add_up(*play(works, SINCE, SINCE, DAY, 96), 1, 96, 900, is_semaphore=True)
    assert {bucket.aborted for bucket in buckets} == {675}


def test_a_burst_waits_its_turn():
    [bucket] = add_up([Run(0, 60, Work(job, 1, 60)) for job in range(5)], [], 2, 1, 900)
    assert (bucket.runs, bucket.peak, bucket.wait, bucket.busy) == (5, 5, 120, 300)


@settings(derandomize=True, deadline=None, database=None, max_examples=100)
@given(
    st.lists(st.tuples(st.integers(0, 59), st.integers(1, 40)), min_size=1, max_size=15), st.integers(1, 4)
)
def test_the_peak_and_the_work_agree_with_counting_second_by_second(pairs, capacity):
    runs = [Run(start, start + length, Work(1, 1, length)) for start, length in sorted(pairs)]
    at_once = [sum(run.start <= second < run.end for run in runs) for second in range(100)]
    buckets = add_up(runs, [], capacity, 10, 10)
    assert [bucket.peak for bucket in buckets] == [max(at_once[at : at + 10]) for at in range(0, 100, 10)]
    assert [bucket.busy for bucket in buckets] == [sum(at_once[at : at + 10]) for at in range(0, 100, 10)]
    assert any(bucket.wait for bucket in buckets) == (max(at_once) > capacity)
