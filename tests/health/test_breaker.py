import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from health.breaker import CircuitBreaker, CircuitOpen
from tests.health.conftest import run_script


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def breaker(clock):
    return CircuitBreaker(3, 30, clock)


def fail(breaker, times=1, error=OSError, **options):
    def call():
        raise error

    for _ in range(times):
        with pytest.raises(error):
            breaker.call(call, **options)


def test_it_opens_after_failures_in_a_row_and_then_makes_no_call(breaker):
    fail(breaker, 2)
    assert breaker.call(lambda: 7) == 7
    fail(breaker, 2)
    assert breaker.state == "closed"
    fail(breaker)
    assert breaker.state == "open"
    with pytest.raises(CircuitOpen, match="circuit breaker open"):
        breaker.call(pytest.fail)


def test_harmless_errors_are_no_failures(breaker):
    fail(breaker, 10, KeyError, harmless=(LookupError,))
    assert breaker.state == "closed"


def test_a_failed_trial_opens_it_for_another_timeout_and_a_good_one_closes_it(breaker, clock):
    fail(breaker, 3)
    clock.now = 30
    assert breaker.state == "half-open"
    fail(breaker)
    clock.now = 59
    assert breaker.state == "open"
    clock.now = 60
    breaker.call(lambda: None)
    fail(breaker, 2)
    assert breaker.state == "closed"


def test_only_one_trial_runs_until_it_too_has_timed_out(breaker, clock):
    def slow_trial():
        with pytest.raises(CircuitOpen):
            breaker.call(pytest.fail)
        clock.now = 60
        breaker.call(lambda: None)
        raise OSError

    fail(breaker, 3)
    clock.now = 30
    with pytest.raises(OSError, match=r"^$"):
        breaker.call(slow_trial)
    assert breaker.state == "closed"


def test_an_interrupted_trial_makes_room_for_the_next(breaker, clock):
    fail(breaker, 3)
    clock.now = 30
    fail(breaker, error=KeyboardInterrupt)
    assert breaker.state == "half-open"
    assert breaker.call(lambda: 7) == 7


def test_a_success_that_began_before_it_opened_does_not_close_it(breaker):
    breaker.call(lambda: fail(breaker, 3))
    assert breaker.state == "open"


def test_calls_run_side_by_side(breaker):
    together = threading.Barrier(8, timeout=30)
    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(breaker.call, [together.wait] * 8)) == list(range(8))


@pytest.mark.parametrize(("threshold", "timeout"), [(0, 30), (5, 0)])
def test_useless_settings_are_refused(threshold, timeout):
    with pytest.raises(ValueError, match="threshold of 1 or more"):
        CircuitBreaker(threshold, timeout)


def test_forked_processes_share_one_count():
    script = """
        import contextlib, os
        from health.breaker import CircuitBreaker

        breaker = CircuitBreaker(2001, 3600)

        def fail(times):
            for _ in range(times):
                with contextlib.suppress(ZeroDivisionError):
                    breaker.call(lambda: 1 / 0)

        for _ in range(4):
            if os.fork() == 0:
                fail(500)
                os._exit(0)
        for _ in range(4):
            os.wait()
        print(breaker.state)
        fail(1)
        print(breaker.state)
    """
    assert run_script(script).split() == ["closed", "open"]
