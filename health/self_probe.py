"""The boot self-probe behind `/health`: every dependency once, and again until all of them pass."""

import atexit
import ctypes
import logging
import threading
import time
from collections.abc import Callable, Mapping

from health import metrics
from health.checking import Outcome
from health.forking import in_forked_child
from health.sharing import SharedLock, shared

log = logging.getLogger(__name__)

FIRST_RETRY = 0.1
SLOWEST_RETRY = 2.0


class SelfProbe:
    """A pass holds for all of a server's processes, also for one that replaces another during an outage."""

    def __init__(self, probe_all: Callable[[], Mapping[str, Outcome]]) -> None:
        self._probe_all = probe_all
        self._passed = shared(ctypes.c_bool)
        self._judging = SharedLock()
        self._wanted = self._exiting = False
        self._failing: set[str] = set()
        self._start_without_thread()
        in_forked_child(self._start_without_thread)

    def _start_without_thread(self) -> None:
        self._first_start, self._recording = threading.Lock(), threading.Lock()

    def start(self) -> None:
        self._wanted = True
        if not self._passed.value and self._first_start.acquire(blocking=False):
            atexit.register(self._stop)
            threading.Thread(target=self._repeat_until_passed, name="self-probe", daemon=True).start()

    def has_passed(self) -> bool:
        if self._wanted:
            self.start()  # A child that was forked before the pass has to carry on by itself.
        return self._passed.value

    def offer(self, outcomes: Mapping[str, Outcome]) -> None:
        """A readiness request ran the same probes. Without this, ready could come before alive."""
        if self._wanted and not self._passed.value and not any(o.check.failing for o in outcomes.values()):
            self._judge(outcomes)

    def _stop(self) -> None:
        """Python aborts if a daemon thread is writing to the log as the interpreter ends."""
        with self._recording:
            self._exiting = True

    def _repeat_until_passed(self) -> None:
        pause = FIRST_RETRY
        while not (self._judge(self._probe_all()) or self._exiting):
            time.sleep(pause)
            pause = min(pause * 2, SLOWEST_RETRY)

    def _judge(self, outcomes: Mapping[str, Outcome]) -> bool:
        # One process at a time, or a slow failure could leave its 0 after another's pass.
        with self._judging.held(), self._recording:
            if not (self._passed.value or self._exiting) and self._record(outcomes):
                log.info("selfprobe.passed")
                self._passed.value = True
        return self._passed.value

    def _record(self, outcomes: Mapping[str, Outcome]) -> bool:
        checks = {name: outcome.check for name, outcome in outcomes.items()}
        failing = {name for name, check in checks.items() if check.failing}
        up = {name for name, check in checks.items() if check.status == "up"}
        # What was not probed has no result, but an earlier 0 must not stay for ever.
        for name in up | failing | self._failing:
            metrics.record_self_probe(name, up=name not in failing)
        if failing and failing != self._failing:
            log.warning(
                "selfprobe.failed", extra={"checks": {name: checks[name].as_json() for name in failing}}
            )
        self._failing = failing
        return not failing
