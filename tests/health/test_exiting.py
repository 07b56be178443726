"""Daemon threads work on while their process exits, as it does at once when a role is refused."""

import threading

import pytest

from health.checking import run_probes
from health.probes import Probe
from tests.health.conftest import run_script


@pytest.mark.parametrize("kind", ["SharedLock", "SharedTurns"])
def test_a_lock_works_until_the_process_has_gone(kind):
    script = f"""
        import atexit

        @atexit.register  # The first to be registered is the last to run.
        def last():
            with lock.held():
                print("held")

        from health.sharing import {kind}
        lock = {kind}()
    """
    assert run_script(script) == "held\n"


def test_the_self_probe_says_nothing_once_the_exit_has_begun():
    script = """
        import atexit, sys, threading

        @atexit.register
        def last():
            exiting.set()
            thread.join()

        import logging
        from health.self_probe import SelfProbe

        logging.basicConfig(stream=sys.stdout, level=logging.INFO)
        sys.stderr, exiting = sys.stdout, threading.Event()
        SelfProbe(lambda: exiting.wait() and {}).start()
        [thread] = [thread for thread in threading.enumerate() if thread.name == "self-probe"]
    """
    assert run_script(script) == ""


def test_a_probe_that_gets_no_thread_is_down(monkeypatch, patient):
    def refuse(thread):
        raise RuntimeError("can't create new thread at interpreter shutdown")

    probe = Probe("no_thread", lambda: None)
    with monkeypatch.context() as patched:
        patched.setattr(threading.Thread, "start", refuse)
        assert run_probes([probe], None)["no_thread"].check.status == "down"
    assert run_probes([probe], None)["no_thread"].check.status == "up"
