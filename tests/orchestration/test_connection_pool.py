from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from io import BytesIO

import pytest
from django.db import OperationalError, connection, transaction
from django.http import StreamingHttpResponse

from executors.clock import database_now
from orchestration.runtime.connection_pool import ConnectionPool, give_back
from scheduler_project.processes.page_connections import with_pooled_connections

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def threads():
    """Two threads that share one connection. Each is a function that calls its argument there."""
    pool = ConnectionPool(1, timeout=0.05)
    with ExitStack() as stack:
        both = [stack.enter_context(ThreadPoolExecutor(1, initializer=pool.join)) for _ in range(2)]
        yield [lambda call, thread=thread: thread.submit(call).result() for thread in both]
        for thread in both:
            thread.submit(give_back).result()
    if kept := pool.take():
        kept.close()


def query():
    database_now()
    return connection.connection


def test_a_connection_passes_to_another_thread_once_it_is_given_back(threads):
    first, second = threads
    used = first(query)
    with pytest.raises(OperationalError, match="stayed busy"):
        second(query)
    first(give_back)
    assert second(query) is used


def test_a_transaction_keeps_its_connection(threads):
    first, second = threads
    block = transaction.atomic()
    first(block.__enter__)
    first(give_back)
    with pytest.raises(OperationalError, match="stayed busy"):
        second(query)
    first(lambda: block.__exit__(None, None, None))
    first(give_back)
    assert second(query)


def test_a_connection_that_was_left_out_of_autocommit_is_not_lent_again(threads):
    first, second = threads
    used = first(query)
    first(lambda: connection.set_autocommit(False))
    first(give_back)
    assert second(query) is not used


def test_a_streamed_answer_holds_no_connection_between_its_chunks():
    def application(environ, start_response):
        return StreamingHttpResponse(str(database_now()) for _ in range(3))

    def held_at_each_chunk():
        response = with_pooled_connections(application)({"wsgi.input": BytesIO()}, None)
        held = [connection.connection is not None for _ in response]
        query().close()
        return held

    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(held_at_each_chunk).result() == [False] * 3
