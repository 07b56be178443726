"""Keeps a worker's runners alive: the event loop, and a pool that grows while Python runs wait for a process.

Call its methods with the lock of `Runners` held, unless they say otherwise.
"""

import logging
import math
import selectors
import socket
import subprocess
import sys
import time
from contextlib import suppress
from itertools import count

import psutil

from health import metrics_folder, process_metrics
from orchestration.running import process_tree
from orchestration.running.launching import Inheritance
from orchestration.worker.active_run import Runner
from orchestration.worker.channel import Channel
from orchestration.worker.fork_server import ForkServer, PoolSetup
from orchestration.worker.tickets import Tickets

log = logging.getLogger(__name__)

# So many processes are kept ready, and others end after being idle for this long.
WARM = 3
IDLE_TIMEOUT = 30.0
# A runner that has not said that it is ready by then is given up.
START_TIMEOUT = 60.0
_RETRY_START_AFTER = 1.0
# The least time that a process gets to start, before a pool with no idle one counts as unable to grow.
GROWTH_TIMEOUT = 10.0
# What a runner gets beyond `stop_grace` to exit.
EXIT_MARGIN = 0.5


class Pool:
    def __init__(self, setup: PoolSetup, inherited: Inheritance, most: int, first_index: int) -> None:
        """Indexes below `first_index` are those of Celery's own pool."""
        self._setup = setup
        self._inherited = inherited
        self._most = most
        self._first_index = first_index
        self.runners: set[Runner] = set()
        # The process that was used last is taken first, so that the others can idle out.
        self._idle: list[Runner] = []
        # So many of them are counted on by a claim that is under way. Its runs would be lost without them.
        self.reserved = 0
        self._starting: set[Runner] = set()
        self._start_at = 0.0
        # Since when processes have been asked for, and none has become ready.
        self._asked_at = math.inf
        self._slowest_start = 0.0
        self._closing = False
        self._fork_server = self._start_fork_server()
        self._selector = selectors.EpollSelector()
        self.event_loop_lost_at = time.monotonic()
        self._start_event_loop()
        self.grow(WARM)

    @property
    def idle(self) -> int:
        return len(self._idle)

    @property
    def is_ready(self) -> bool:
        return self.event_loop.is_usable and any(
            runner.is_usable for runner in self.runners if runner.in_pool
        )

    @property
    def cannot_grow(self) -> bool:
        """No process is idle, and new ones do not start. Needs no lock."""
        waited = time.monotonic() - self._asked_at
        return not self._idle and waited > max(GROWTH_TIMEOUT, 2 * self._slowest_start)

    @property
    def sessions(self) -> set[int]:
        """Each runner leads a session, and so does the fork server."""
        return {
            self._fork_server.process.pid,
            *(runner.process.pid for runner in self.runners if runner.process),
        }

    def possible_growth(self) -> int:
        """Zero while processes are starting, since those will take what waits."""
        return 0 if self._starting or time.monotonic() < self._start_at else self._most - self._size()

    def grow(self, wanted: int) -> None:
        if wanted <= 0:
            return
        taken = {runner.index for runner in self.runners}
        free = (index for index in count(self._first_index) if index not in taken)
        for _, index in zip(range(min(wanted, self.possible_growth())), free, strict=False):
            self._asked_at = min(self._asked_at, time.monotonic())
            try:
                self._start_process(index)
            except OSError as error:  # It may be out of files or memory. The other kinds of job go on.
                log.error("pool.cannot_grow", extra={"error": str(error), "next": "trying again"})
                self._start_at = time.monotonic() + _RETRY_START_AFTER
                return

    def end_reservation(self, runs: int) -> None:
        """The claim has brought so many runs for processes."""
        self.reserved, now = 0, time.monotonic()
        for runner in self._idle[-runs:] if runs else ():
            runner.needed_at = now

    def take(self) -> Runner:
        """An idle process. If the last has died since it was counted, a runner that is lost already."""
        return self._idle.pop() if self._idle else Runner(self.event_loop.channel, index=-1, lost=True)

    def give_back(self, runner: Runner) -> None:
        if runner.in_pool and runner.is_usable and not runner.has_offer:
            self._idle.append(runner)

    def ready(self, runner: Runner, pid: int) -> None:
        with suppress(psutil.NoSuchProcess):
            runner.process = psutil.Process(pid)
            self._starting.discard(runner)
            if runner.in_pool:
                self._asked_at = time.monotonic() if self._starting else math.inf
                self._slowest_start = max(self._slowest_start, time.monotonic() - runner.made_at)
            self.give_back(runner)

    def retire(self, runner: Runner) -> None:
        runner.kill_at = min(runner.kill_at, time.monotonic() + self._setup.settings.stop_grace + EXIT_MARGIN)
        runner.channel.hang_up()
        if runner in self._idle:
            self._idle.remove(runner)

    def retire_all(self) -> None:
        self._closing = True
        for runner in self.runners:
            self.retire(runner)

    def remove(self, runner: Runner) -> None:
        if runner.lost:
            return
        if runner.process is None:
            self._start_at = time.monotonic() + _RETRY_START_AFTER
        elif not runner.in_pool:
            self.event_loop_lost_at = time.monotonic()
        self.retire(runner)
        runner.lost = True
        runner.signal()  # A job may have closed the socket, and live on.
        self.runners.discard(runner)
        self._starting.discard(runner)
        self._selector.unregister(runner.channel)
        runner.channel.close()
        if runner.tickets:
            runner.tickets.close()
            metrics_folder.forget_process(f"pool-{runner.index}")
        elif not self._closing:
            log.error("event_loop.died", extra={"next": "killing what it had started, and starting another"})

    def send(self, runner: Runner, message: object) -> None:
        if runner.lost:
            return
        runner.channel.send(message)
        if runner.channel.has_unsent:
            self._selector.modify(runner.channel, selectors.EVENT_READ | selectors.EVENT_WRITE, runner)

    def flush(self, runner: Runner) -> None:
        if runner.lost:
            return
        runner.channel.flush()
        if not runner.channel.has_unsent:
            self._selector.modify(runner.channel, selectors.EVENT_READ, runner)

    def wait(self, timeout: float) -> list[tuple[Runner, int]]:
        """The runners whose channels can be read or written. Needs no lock."""
        return [(key.data, events) for key, events in self._selector.select(timeout)]

    def maintain(self) -> list[Runner]:
        """Replace what has died, and retire what is idle. Gives the runners that should count as lost."""
        now = time.monotonic()
        for runner in self.runners:
            if now >= runner.kill_at:
                runner.signal()
        gone = [runner for runner in self.runners if self._is_gone(runner, now)]
        if not self._closing and now >= self._start_at:
            if self.event_loop.lost:
                self._event_loop_process.kill()
                self._event_loop_process.wait()
                self._start_event_loop()
            # One that cannot grow is sent no work, so no run would have it try again.
            self.grow(max(WARM - self._size(), int(self._asked_at < math.inf)))
        while self.idle > self.reserved and self._size() > WARM:
            oldest = self._idle[0]
            if now - max(oldest.heard_at, oldest.needed_at) <= IDLE_TIMEOUT:
                break
            self.retire(oldest)
        return gone

    def replace_fork_server_if_dead(self) -> None:
        """Without the lock. On SQLite a fork waits for the dispatcher's step, which may need the lock."""
        if not (self._closing or (dead := self._fork_server).is_alive):
            log.error("pool.fork_server_died", extra={"next": "starting another"})
            self._fork_server = self._start_fork_server()
            dead.close()

    def _is_gone(self, runner: Runner, now: float) -> bool:
        if runner.process is None:
            return now - runner.heard_at > START_TIMEOUT
        # A fork that a job made outside Python may keep the channel of a dead process open.
        busy = runner.in_pool and runner not in self._idle and now - runner.heard_at > 1
        return busy and not process_tree.is_alive(runner.process) and not runner.channel.has_news(0)

    def _size(self) -> int:
        return sum(runner.in_pool and runner.kill_at == math.inf for runner in self.runners)

    def _add(self, runner: Runner) -> Runner:
        self.runners.add(runner)
        self._selector.register(runner.channel, selectors.EVENT_READ, runner)
        return runner

    def _start_process(self, index: int) -> None:
        tickets = Tickets.create()
        try:
            channel = self._fork_server.fork(index, tickets)
        except OSError:
            tickets.close()
            raise
        self._starting.add(self._add(Runner(channel, index, tickets=tickets)))

    def _start_fork_server(self) -> ForkServer:
        server = ForkServer(self._setup)
        process_metrics.include_children_of(server.process.pid)
        return server

    def _start_event_loop(self) -> None:
        ours, theirs = socket.socketpair()
        channel, arguments = Channel(ours), [theirs.fileno(), self._setup.lease.descriptor]
        with theirs:
            self._event_loop_process = subprocess.Popen(
                [sys.executable, "-P", "-m", "orchestration.worker.event_loop", *map(str, arguments)],
                stdin=subprocess.DEVNULL,
                cwd=self._inherited.folder,
                pass_fds=[*arguments, *self._setup.private_descriptors],
                start_new_session=True,
            )
        self.event_loop = self._add(Runner(channel, index=None))
        self.send(self.event_loop, (self._setup.settings, self._inherited))
