"""Deals out faults. Each server, the database and the broker has its own seeded series, so they overlap."""

import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

from tests.cluster.chaos import faults

# Seconds, with weights: unnoticed, beyond `handover_after`, and beyond `offline_after`.
_SPANS = {(0.1, 1.5): 8, (3.5, 4.5): 1.5, (9.5, 11.5): 0.5}
_SPANS_OF_SILENCE = {(0.1, 1.5): 4, (3.5, 4.5): 2, (9.5, 11.5): 4}
_SERVERS_REST = (0.3, 2)
_SERVICES_REST = (10, 40)
# The share of starts that are left in peace. The others get the next fault at boot.
_AWAITED = 0.75
_OFTEN = 8


class Storm:
    def __init__(self, cluster, seed, count, say, often=()):
        """A fault whose name has one of the texts in `often` is dealt more."""
        self._often = [text.casefold() for text in often]
        self.dealt = Counter()
        # Servers that exited although nothing had been done to their supervisor.
        self.gave_up = []
        self._cluster, self._seed, self._count, self._say = cluster, seed, count, say
        self._over = threading.Event()
        self._lock, self._starting = threading.Lock(), threading.Lock()

    def blow(self):
        """Returns when enough faults have been dealt, and all are repaired."""
        cluster = self._cluster
        targets = [(server.name, server, faults.OF_A_SERVER) for server in cluster.servers] + [
            (name, service, faults.of_a_service(name, service))
            for name, service in (("PostgreSQL", cluster.postgres), ("the broker", cluster.broker))
        ]
        with ThreadPoolExecutor(len(targets)) as threads:
            try:
                for series in [threads.submit(self._torment, *target) for target in targets]:
                    series.result()
            finally:
                self._over.set()

    def _torment(self, name, target, kinds):
        dice, is_server = random.Random(f"{self._seed} {name}"), target in self._cluster.servers
        try:
            while not self._over.wait(dice.uniform(*_SERVERS_REST if is_server else _SERVICES_REST)):
                [kind] = dice.choices(list(kinds), [self._weigh(one, kinds[one][1]) for one in kinds])
                spans = _SPANS_OF_SILENCE if kind in faults.SILENCING else _SPANS
                seconds = dice.uniform(*dice.choices(list(spans), spans.values())[0])
                awaited = dice.random() < _AWAITED
                if is_server and not target.process.running:
                    self.gave_up.append(f"{name} exited with {target.process.returncode}")
                    target.start()
                with self._starting if kind in faults.NEED_A_START else nullcontext():
                    if not self._over.is_set():
                        self._deal(name, target, kind, kinds[kind][0], seconds)
                    if kind in faults.NEED_A_START and awaited:
                        self._let_it_start(target)
        finally:
            self._over.set()

    def _weigh(self, kind, weight):
        return weight * _OFTEN if any(text in kind.casefold() for text in self._often) else weight

    def _deal(self, name, target, kind, fault, seconds):
        try:
            with fault(self._cluster, target):
                with self._lock:
                    self.dealt[kind] += 1
                    number = self.dealt.total()
                self._say(f"{number:4} {name}: {kind}, {seconds:.1f} s")
                if number >= self._count:
                    self._over.set()
                time.sleep(seconds)
        except faults.NoVictim:
            pass

    def _let_it_start(self, server):
        deadline = time.monotonic() + 60
        while not server.is_ready() and time.monotonic() < deadline and not self._over.wait(0.3):
            pass
