"""Refuses a server whose `secret_key` is not the cluster's. It would fail every job that has a secret."""

import logging
from datetime import timedelta
from uuid import UUID

from django.conf import settings
from django.db import connection

from executors import key_rings, secrets
from executors.clock import database_now
from executors.errors import Refused
from executors.locking import locking
from executors.models import Boot, KeyRing, Secret

log = logging.getLogger(__name__)

_ADMISSION_LOCK = int.from_bytes(b"agenda:k")
_KEEP_UNUSED_RINGS = timedelta(hours=1)
_MOST_NAMED = 5


def admit(boot_id: UUID) -> None:
    """Check this server's keys, and record them for a boot that is about to register."""
    config = settings.AGENDA
    assert config.executor_uuid is not None
    _check_stored_secrets()
    with locking():
        # Of two servers that start together with different keys, the second must see the first.
        if connection.vendor == "postgresql":  # A transaction on SQLite locks the whole database.
            with connection.cursor() as cursor:
                cursor.execute("SELECT pg_advisory_xact_lock(%s)", [_ADMISSION_LOCK])
        _check_other_servers()
        now = database_now()
        unused = KeyRing.objects.exclude(pk__in=Boot.objects.values("pk"))
        unused.filter(recorded_at__lt=now - _KEEP_UNUSED_RINGS).delete()
        KeyRing(boot_id, config.executor_uuid, config.executor_name, list(key_rings.own_keys()), now).save()


def check() -> None:
    """The same refusals for a process that is no worker. It records nothing."""
    _check_stored_secrets()
    _check_other_servers()


def _check_other_servers() -> None:
    """Its own last boot may look alive after a crash. With HA off there is no other."""
    config = settings.AGENDA
    if not config.ha_enabled:
        return
    others = [ring for ring in key_rings.live(database_now()) if ring.executor_uuid != config.executor_uuid]
    if key_rings.shared_key(others) is None:
        raise Refused(
            f"This server's secret_key is not that of {key_rings.names(key_rings.lacking_own_key(others))}. "
            "Give every server the same secret_key (AGENDA_SECRET_KEY). To change it, keep the present one "
            "in old_secret_keys until `agenda secrets rekey` has run."
        )


def _check_stored_secrets() -> None:
    stored = list(Secret.objects.values_list("company__slug", "name", "ciphertext"))
    unreadable = [
        f"{slug or '(shared)'}/{name}" for slug, name, text in stored if not secrets.is_readable(text)
    ]
    if not unreadable:
        return
    named = ", ".join(unreadable[:_MOST_NAMED]) + (", …" if unreadable[_MOST_NAMED:] else "")
    known = {mark for ring in KeyRing.objects.all() for mark in ring.fingerprints}
    lacks_a_key = bool(known - key_rings.own_keys().keys()) if known else len(unreadable) == len(stored)
    if lacks_a_key:
        raise Refused(
            f"This server's secret_key cannot read {len(unreadable):,} of the stored secrets ({named}). "
            "Set secret_key (AGENDA_SECRET_KEY) to the key that they were stored under, or add that to "
            "old_secret_keys. If it is lost, set each again with `agenda secrets set`, or delete it."
        )
    # No other server reads them either, so this one is no worse than the rest.
    hint = "Jobs that use them fail. Set each again, or delete it."
    log.warning("stored_values.unreadable", extra={"names": named, "hint": hint})
