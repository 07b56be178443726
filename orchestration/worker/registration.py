"""A worker's place on its server and in the database: its boot lock, and then its executor's row."""

import logging
import time
from collections.abc import Collection
from itertools import count
from uuid import uuid4

from celery import Celery
from django.conf import settings
from django.db import Error as DatabaseError
from django.db import connection, transaction

from executors import key_check, presence
from executors.boot_lock import BootLock, EarlierBoots
from executors.clock import database_now
from executors.errors import Refused
from executors.limits import Limits
from executors.models import Executor
from executors.presence import OwnBoot
from orchestration import wakes
from orchestration.housekeeping import recovery
from orchestration.running import temporary_files
from orchestration.runtime.forks import no_fork
from orchestration.runtime.loop import drop_connection
from triggers import handler_access

log = logging.getLogger(__name__)


class Registration:
    def __init__(self, app: Celery, limits: Limits, index: int, other_indexes: Collection[int]) -> None:
        """The indexes are those of the workers under one `agenda up`. Raises Refused beside any other."""
        config = settings.AGENDA
        if config.executor_uuid is None:
            raise Refused(
                "With HA on, a worker needs its own fixed executor_uuid (AGENDA_EXECUTOR_UUID), "
                f"such as {uuid4()}. If this server has run alone, use the one in "
                f"{config.home / 'executor_uuid'}."
            )
        self.limits = limits
        self.lock = BootLock(config.home, config.executor_uuid, index, other_indexes)
        self._uuid, self._boot_id = config.executor_uuid, uuid4()
        self._handlers = handler_access.report(ordinary_tasks(app))

    def rehearse(self) -> OwnBoot:
        """Raises Refused if `register` would fail. It changes nothing, so the running boot goes on."""
        try:
            with no_fork(), transaction.atomic():
                if not Executor.objects.filter(uuid=self._uuid).exists():
                    raise Refused(
                        "The running worker is not in the database that the new settings name. "
                        "To move to another database, restart Agenda."
                    )
                boot = self._take_the_row(self.lock.earlier_boots(), consuming=False)
                transaction.set_rollback(True)
        except DatabaseError as error:
            raise Refused(f"The new worker cannot register: {_first_line(error)}") from None
        connection.close()
        return boot

    def register(self, *, consuming: bool = False) -> OwnBoot:
        """Waits for the database, and raises Refused for a clone."""
        for attempt in count():
            try:
                with no_fork():
                    self._registered_at, earlier = database_now(), self.lock.earlier_boots()
                    boot = self._take_the_row(earlier, consuming=consuming)
                    # Only now: a clone that is refused must have changed nothing.
                    recovery.close_runs_of(self.lock.earlier_boots().dead)
                break
            except DatabaseError as error:
                if attempt % 20 == 0:
                    hint = "Waiting for the database. If it is new, run `agenda migrate`."
                    log.warning("database.waiting", extra={"error": _first_line(error), "hint": hint})
                drop_connection()
                time.sleep(0.5)
        connection.close()
        for dead in earlier.dead:
            temporary_files.remove_all(dead)
        self.lock.record(boot.id)
        self._predecessors = earlier.living
        limits = {"concurrency": self.limits.concurrency, "processes": self.limits.processes}
        log.info("executor.registered", extra={"executor": boot.name, "uuid": str(boot.uuid), **limits})
        return boot

    def is_forgotten(self, boot: OwnBoot) -> bool:
        return presence.is_forgotten(boot, self._registered_at)

    def register_again(self) -> OwnBoot:
        """For a boot that the database has forgotten. Raises Refused if another has taken its place."""
        earlier = self.lock.earlier_boots()
        # A worker that a reload has started since is a successor, and must not be pushed aside.
        boot = self._take_the_row(
            earlier._replace(living=earlier.living & self._predecessors), consuming=False
        )
        recovery.close_runs_of(earlier.dead)
        return boot

    def _take_the_row(self, earlier: EarlierBoots, *, consuming: bool) -> OwnBoot:
        key_check.admit(self._boot_id)
        return presence.register(
            self._uuid,
            self._boot_id,
            earlier=earlier,
            limits=self.limits,
            handlers=self._handlers,
            consuming=consuming,
        )


def ordinary_tasks(app: Celery) -> list[str]:
    """The names of the project's own Celery tasks."""
    return sorted(name for name in app.tasks if name != wakes.TASK and not name.startswith("celery."))


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]
