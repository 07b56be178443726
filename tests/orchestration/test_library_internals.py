"""Each use of a library's private or undocumented names, tried on the real library.

Run these before widening a bound in pyproject.toml, and also the tests of the subclasses that live elsewhere:
test_connection_pool.py for Django's connections, test_requests.py for aiohttp, and test_web.py for gunicorn.
"""

import json
import os
import subprocess
import sys
import textwrap
import threading
from _thread import start_new_thread
from datetime import timedelta
from pathlib import Path
from queue import Empty

import psutil
import pytest
from celery import Celery
from django.db import connection, transaction
from django.utils import timezone
from django_celery_beat.models import IntervalSchedule, PeriodicTask
from kombu import Connection
from prometheus_client import Histogram

from executors.models import Company
from health.prometheus_internals import observe_all
from orchestration.runtime import python_internals
from orchestration.runtime.beat_internals import EditableScheduler
from orchestration.runtime.django_internals import discard
from orchestration.transport import Transport
from tests.support.environment import clean_environment
from tests.support.waiting import wait_until

VARIABLE = "AGENDA_TEST_OVERWRITTEN"


def run_program(source, *arguments):
    """For what changes its process for good. Gives the last line that it printed, as JSON, and its status."""
    command = [sys.executable, "-c", textwrap.dedent(source), *map(str, arguments)]
    done = subprocess.run(command, env=clean_environment(), capture_output=True, text=True, timeout=120)
    assert done.stdout, done.stderr
    return json.loads(done.stdout.splitlines()[-1]), done.returncode


class TestPython:
    @pytest.fixture
    def variable(self):
        yield VARIABLE
        del os.environ[VARIABLE]

    @pytest.mark.parametrize("env", [None, os.environ], ids=["inherited", "copied"])
    def test_a_child_gets_the_latest_value_of_an_overwritten_variable(self, variable, env):
        for value in ("a-long-first-value", "short"):
            python_internals.overwrite_variable(variable, value)
            assert subprocess.check_output(["printenv", variable], env=env, text=True) == f"{value}\n"

    def test_overwriting_a_variable_takes_no_memory(self, variable):
        before = psutil.Process().memory_info().rss
        for number in range(300_000):
            python_internals.overwrite_variable(variable, f"{number:040}")
        assert psutil.Process().memory_info().rss - before < 5_000_000

    def test_the_variables_are_those_of_the_moment(self, variable):
        before = python_internals.variables_without("PATH")
        os.environ[variable] = "new"
        assert python_internals.variables_without("PATH") == {**before, variable.encode(): b"new"}
        assert b"PATH" not in before

    def test_a_thread_is_seen_although_threading_did_not_start_it(self):
        may_end = threading.Event()
        thread = start_new_thread(may_end.wait, ())
        wait_until(lambda: thread in python_internals.thread_ids())
        may_end.set()
        wait_until(lambda: thread not in python_internals.thread_ids())

    def test_a_thread_pool_does_what_is_queued_and_its_threads_end(self):
        program = """
            import json, threading
            from concurrent.futures import ThreadPoolExecutor
            from orchestration.runtime.python_internals import finish_thread_pools

            pool, done = ThreadPoolExecutor(1), []
            for number in range(3):
                pool.submit(done.append, number)
            finish_thread_pools()
            print(json.dumps([done, threading.active_count()]))
        """
        assert run_program(program) == ([[0, 1, 2], 1], 0)


@pytest.mark.django_db(transaction=True)
def test_a_connection_that_is_discarded_in_a_broken_transaction_starts_afresh():
    for _ in range(2):
        transaction.atomic().__enter__()
    Company.objects.create(slug="never-committed")
    transaction.on_commit(lambda: pytest.fail("the discarded transaction's hook was called"))
    transaction.set_rollback(True)
    discard(connection)
    with transaction.atomic(durable=True):
        Company.objects.create(slug="committed")
    connection.close()
    assert [one.slug for one in Company.objects.filter(slug__endswith="committed")] == ["committed"]


class TestCelery:
    def test_a_pool_process_of_our_own_sends_celerys_signals(self):
        program = """
            import json
            from celery import Celery, signals
            from orchestration.runtime import celery_internals

            heard = []
            signals.worker_process_init.connect(lambda **_: heard.append("init"), weak=False)
            signals.worker_process_shutdown.connect(lambda **_: heard.append("shutdown"), weak=False)
            celery_internals.initialize_pool_process(Celery(broker="memory://"), "worker@here")
            celery_internals.finalize_pool_process()
            print(json.dumps(heard))
        """
        assert run_program(program) == (["init", "shutdown"], 0)

    def test_a_worker_is_asked_to_stop(self):
        program = """
            from orchestration.runtime import celery_internals

            celery_internals.raise_if_stopping()
            print('"went on"')
            celery_internals.ask_worker_to_stop(78)
            celery_internals.raise_if_stopping()
        """
        assert run_program(program) == ("went on", 78)

    def test_a_real_worker_is_steered_through_its_consumer(self, own_redis):
        seen, status = run_program(Path(__file__).with_name("steered_worker.py").read_text(), own_redis.url)
        assert seen == {
            "can reconnect": True,
            "tasks while idle": [False, False],
            "tasks while one runs": [True, True],
            "queues after the change": ["added"],
            "handled in the main process": True,
            "queues after cancelling all": [],
            "connections": 2,
        }
        assert status == 78


@pytest.mark.django_db
class TestBeat:
    class Beat(EditableScheduler):
        producer = None

        def __init__(self):
            app = Celery(set_as_current=False, fixups=())
            app.conf.result_expires = None
            super().__init__(app)
            self.sent = []

        def schedule_changed(self):
            return False

        def sync(self):
            pass

        def apply_async(self, entry, **_):
            self.sent.append(entry.name)

    @pytest.fixture
    def beat(self):
        """It has seen a row that is not due, and does not know that the row has since become due."""
        hourly = IntervalSchedule.objects.create(every=1, period="hours")
        PeriodicTask.objects.create(name="row", task="shop.tidy", interval=hourly, last_run_at=timezone.now())
        beat = self.Beat()
        beat.tick()
        PeriodicTask.objects.update(last_run_at=timezone.now() - timedelta(hours=2))
        beat.tick()
        assert beat.sent == []
        return beat

    def test_a_forgotten_schedule_is_read_again(self, beat):
        beat.forget_schedule()
        beat.tick()
        assert beat.sent == ["row"]

    def test_a_replaced_entry_counts_only_once_the_entries_are_reordered(self, beat):
        beat.replace_entry(beat.Entry(PeriodicTask.objects.get(), app=beat.app))
        beat.tick()
        assert beat.sent == []
        beat.reorder_entries()
        beat.tick()
        assert beat.sent == ["row"]


class TestFilesystemTransport:
    @pytest.fixture
    def queue(self, tmp_path):
        options = dict.fromkeys(("data_folder_in", "data_folder_out", "control_folder"), str(tmp_path))
        with Connection(transport=Transport, transport_options=options) as broker:
            queue = broker.SimpleQueue(tmp_path.name, no_ack=True)  # kombu declares a name once a process.
            yield queue
            queue.close()

    def test_a_message_gets_its_name_only_when_it_is_whole(self, queue, monkeypatch):
        rename, readable_before = Path.rename, []

        def look_and_rename(draft, path):
            readable_before.append(queue.qsize())
            return rename(draft, path)

        monkeypatch.setattr(Path, "rename", look_and_rename)
        queue.put("hello")
        assert readable_before == [0]
        assert queue.get_nowait().payload == "hello"

    def test_a_message_that_was_cut_short_is_dropped(self, queue, tmp_path):
        queue.put("cut short")
        [message] = tmp_path.glob("*.msg")
        message.write_text(message.read_text()[:20])
        queue.put("whole")
        with pytest.raises(Empty):
            queue.get_nowait()
        assert queue.get(timeout=60).payload == "whole"


def test_amounts_observed_together_count_as_they_do_one_by_one():
    amounts = [0, 0.5, 1, 1, 1.25, 2, 64]
    together, singly = (Histogram("seconds", "", buckets=(1, 2), registry=None) for _ in range(2))
    observe_all(together, amounts)
    for amount in amounts:
        singly.observe(amount)
    first, second = (
        [one.value for one in histogram.collect()[0].samples[:5]] for histogram in (together, singly)
    )
    assert first == second == [4, 6, 7, 7, sum(amounts)]
