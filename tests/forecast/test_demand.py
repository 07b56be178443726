"""The forecast's arithmetic, with no database."""

from datetime import UTC, date, datetime, timedelta

from hypothesis import given, settings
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
