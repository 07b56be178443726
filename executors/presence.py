"""An executor's own row and its boot's: taking them at the start, pinging them, and signing off."""

import logging
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from importlib.metadata import version
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db import IntegrityError, connection
from django.db.models import Q
from django.db.models.functions import Greatest

from executors.boot_lock import EarlierBoots
from executors.clock import IN_SECONDS, database_now
from executors.errors import Refused
from executors.features import FEATURE_LEVEL
from executors.limits import Limits
from executors.models import Boot, Executor

log = logging.getLogger(__name__)

_KEEP_ENDED_BOOTS = timedelta(days=1)


@dataclass(frozen=True)
class OwnBoot:
    """One start of one executor. All that it writes is guarded by `id`."""

    id: UUID
    executor_id: int
    uuid: UUID
    name: str


def register(
    uuid: UUID,
    boot_id: UUID,
    *,
    earlier: EarlierBoots,
    limits: Limits,
    handlers: Mapping[str, Any],
    consuming: bool = False,
) -> OwnBoot:
    """Take over the executor's row.

    If the row's boot is none of the `earlier` ones, this first watches its ping, and refuses to start beside
    a live twin. So it does when the proof of its death may be a copy, for as long as it looks responsive.
    """
    config = settings.AGENDA
    rivals = list(Executor.objects.filter(Q(uuid=uuid) if config.ha_enabled else Q()).order_by("-pinged_at"))
    # With HA off there is one executor, whatever its UUID was before `home` was lost.
    own = next((row for row in rivals if row.uuid == uuid), rivals[0] if rivals else None)
    unproven = [row for row in rivals if row.boot_id not in {*earlier.dead, boot_id} and not _signed_off(row)]
    now = database_now()
    strangers = [row for row in unproven if row.boot_id not in earlier.living]
    watches = {row: row.pinged_at for row in strangers if row is own or row.alive_until > now}
    if own and own.boot_id in earlier.maybe_copied and own.responsive_until > now:
        watches[own] = now
    if watches:
        _watch(list(watches), max(row.responsive_until - since for row, since in watches.items()), uuid)

    now = database_now()
    fields: dict[str, Any] = {
        "uuid": uuid,
        "name": config.executor_name,
        "version": version("agenda-scheduler"),
        "concurrency": limits.concurrency,
        "processes": limits.processes,
        "companies": list(config.companies),
        "handlers": handlers,
        "boot_id": boot_id,
        "booted_at": now,
        "pinged_at": now,
        "responsive_until": now + timedelta(seconds=config.handover_after),
        "alive_until": now + timedelta(seconds=config.offline_after),
        "consuming": consuming,
        "draining": False,
    }
    # First, since the feature floor reads it. Until the executor's row is taken, the boot counts as ended.
    Boot.objects.get_or_create(
        pk=boot_id,
        defaults={"executor_id": 0, "feature_level": FEATURE_LEVEL, "pinged_at": now, "alive_until": now},
    )
    if own is None:
        try:
            own = Executor.objects.create(earlier_boots_alive_until=now, **fields)
        except IntegrityError:
            raise _twin(config.executor_name, uuid, uuid) from None
    else:
        lost_at = max(own.earlier_boots_alive_until, own.alive_until if own in unproven else now)
        unchanged = Executor.objects.filter(pk=own.pk, boot_id=own.boot_id)
        if own.boot_id not in earlier.living:
            # Not by equality: SQLite compares times as text, and its clock writes fewer digits than Python.
            unchanged = unchanged.filter(pinged_at__lt=own.pinged_at + timedelta(microseconds=1))
        if not unchanged.update(earlier_boots_alive_until=lost_at, **fields):
            raise _twin(own.name, own.uuid, uuid)
    _end_boots(earlier.dead, now)
    Boot.objects.filter(alive_until__lt=now - _KEEP_ENDED_BOOTS).delete()
    Boot.objects.filter(pk=boot_id).update(executor=own, pinged_at=now, alive_until=fields["alive_until"])
    return OwnBoot(boot_id, own.pk, uuid, config.executor_name)


def ping(boot: OwnBoot, *, consuming: bool, draining: bool) -> bool:
    """False when the row is no longer this boot's."""
    config, later = settings.AGENDA, IN_SECONDS[connection.vendor]
    boot_id = Boot._meta.pk.get_db_prep_value(boot.id, connection)
    # Plain SQL, since this is most of what an idle server does. `alive_until > pinged_at` keeps a ping that
    # was under way from undoing the sign-off.
    with connection.cursor() as cursor:
        cursor.execute(
            f"""UPDATE executors_executor
                SET pinged_at = {later}, responsive_until = {later}, alive_until = {later},
                    consuming = %s, draining = %s
                WHERE id = %s AND boot_id = %s AND alive_until > pinged_at""",
            [0, config.handover_after, config.offline_after, consuming, draining, boot.executor_id, boot_id],
        )
        return bool(cursor.rowcount) and _ping_boot(boot)


def ping_finishing(boot: OwnBoot) -> bool:
    """For a boot that only finishes its runs. False when it has been ended, or its executor removed."""
    # Version 0.1.0 judges the runs of every earlier boot by this one time.
    until = database_now() + timedelta(seconds=settings.AGENDA.offline_after)
    executor = Executor.objects.filter(pk=boot.executor_id)
    found = executor.update(earlier_boots_alive_until=Greatest("earlier_boots_alive_until", until))
    return bool(found) and _ping_boot(boot)


def _ping_boot(boot: OwnBoot) -> bool:
    later = IN_SECONDS[connection.vendor]
    with connection.cursor() as cursor:
        cursor.execute(
            f"""UPDATE executors_boot SET pinged_at = {later}, alive_until = {later}
                WHERE id = %s AND alive_until > pinged_at""",
            [0, settings.AGENDA.offline_after, Boot._meta.pk.get_db_prep_value(boot.id, connection)],
        )
        return bool(cursor.rowcount)


def is_forgotten(boot: OwnBoot, registered_at: datetime) -> bool:
    """Whether the database has gone back to before this boot registered, as in a failover to a replica.

    Not if its executor has been removed since, or if the boot's row may have been pruned for its age.
    """
    its_boots = Boot.objects.filter(executor_id=boot.executor_id)
    if its_boots.filter(pk=boot.id).exists() or database_now() >= registered_at + _KEEP_ENDED_BOOTS:
        return False
    # A removed executor leaves the row of its last boot behind. One that was never heard of has none.
    return Executor.objects.filter(pk=boot.executor_id).exists() or not its_boots.exists()


def record_removal(executor: Executor) -> None:
    """Leave the row that `is_forgotten` looks for, also if it had been pruned."""
    now = database_now()
    ended = {"executor": executor, "pinged_at": now, "alive_until": now}
    Boot.objects.update_or_create(ended, {**ended, "feature_level": 0}, pk=executor.boot_id)


def sign_off(boot: OwnBoot, *, replaced: bool = False) -> None:
    """Go offline at once. Only for a boot that runs nothing any more.

    One that was `replaced` leaves the executor's row to its successor, which may not have taken it yet.
    """
    now = database_now()
    if not replaced:
        Executor.objects.filter(pk=boot.executor_id, boot_id=boot.id).update(
            pinged_at=now, responsive_until=now, alive_until=now, consuming=False, draining=False
        )
    _end_boots([boot.id], now)


def _end_boots(boot_ids: Collection[UUID], now: datetime) -> None:
    Boot.objects.filter(pk__in=boot_ids, alive_until__gt=now).update(pinged_at=now, alive_until=now)


def _signed_off(row: Executor) -> bool:
    return row.alive_until <= row.pinged_at


def _watch(rows: list[Executor], span: timedelta, uuid: UUID) -> None:
    seconds = span.total_seconds()
    log.info("executor.watching_for_a_twin", extra={"seconds": round(seconds, 1)})
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        time.sleep(0.2)
        for row in rows:
            latest = Executor.objects.filter(pk=row.pk).first()
            if latest and latest.pinged_at != row.pinged_at:
                if not _signed_off(latest):
                    raise _twin(latest.name, latest.uuid, uuid)
                row.refresh_from_db()


def _twin(name: str, its_uuid: UUID, own_uuid: UUID) -> Refused:
    if its_uuid != own_uuid:
        return Refused(
            f"The executor {name} is already running on this database, and HA is off. "
            "Stop it, or set ha_enabled (AGENDA_HA_ENABLED) on every server."
        )
    return Refused(
        f"This server is a clone: {name} is already running with the executor UUID {own_uuid}. "
        "Give each server its own executor_uuid (AGENDA_EXECUTOR_UUID)."
    )
