"""Which secret keys each server has, so that nothing is encrypted with a key that one of them lacks.

A server's ring is its `secret_key` and then its `old_secret_keys`. The database holds their fingerprints.
"""

from collections.abc import Iterable
from datetime import datetime, timedelta
from functools import cache

from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from django.conf import settings
from django.db.models import Exists, OuterRef, Q, QuerySet

from executors.clock import database_now
from executors.errors import Refused, phrase
from executors.models import Boot, Executor, KeyRing

# A ring is recorded before its boot registers, and counts meanwhile for this long.
_REGISTRATION_TIMEOUT = timedelta(minutes=1)


def own_keys() -> dict[str, str]:
    """This process's keys by fingerprint, `secret_key` first."""
    return {fingerprint(key): key for key in (settings.AGENDA.secret_key, *settings.AGENDA.old_secret_keys)}


@cache
def fingerprint(key: str) -> str:
    return HKDF(SHA256(), length=16, salt=None, info=b"agenda key fingerprint").derive(key.encode()).hex()


def live(now: datetime) -> QuerySet[KeyRing]:
    """The rings of the boots that are short of offline, or about to register."""
    its_boot = Boot.objects.filter(pk=OuterRef("pk"))
    registering = Q(~Exists(its_boot), recorded_at__gt=now - _REGISTRATION_TIMEOUT)
    return KeyRing.objects.filter(Exists(its_boot.filter(alive_until__gt=now)) | registering)


def shared_key(rings: Iterable[KeyRing]) -> str | None:
    """The first of this process's keys that is on all those rings."""
    held = [ring.fingerprints for ring in rings]
    return next((key for mark, key in own_keys().items() if all(mark in marks for marks in held)), None)


def key_to_encrypt_with() -> str:
    """`secret_key`, or an old key until every server has the new one. Refuses if they share none with us."""
    running = list(live(database_now()))
    # A server that is only restarting will come back with the keys that it had.
    latest = KeyRing.objects.filter(pk__in=Executor.objects.values("boot_id"))
    if key := shared_key([*running, *latest]) or shared_key(running):
        return key
    raise Refused(
        phrase(
            "This secret_key is not that of {servers}, which could not read the secret. "
            "Use the same secret_key (AGENDA_SECRET_KEY) here.",
            servers=names(lacking_own_key(running)),
        )
    )


def lacking_own_key(rings: Iterable[KeyRing]) -> list[KeyRing]:
    return [ring for ring in rings if fingerprint(settings.AGENDA.secret_key) not in ring.fingerprints]


def servers_on_another_key() -> list[str]:
    """Those short of offline whose `secret_key` is not ours. Version 0.1.0 does not say, and so counts."""
    now, own = database_now(), fingerprint(settings.AGENDA.secret_key)
    unknown = Executor.objects.filter(alive_until__gt=now).exclude(boot_id__in=KeyRing.objects.values("pk"))
    behind = {ring.executor_name for ring in live(now) if ring.fingerprints[0] != own}
    return sorted(behind | {executor.name for executor in unknown})


def forget_ended() -> None:
    """Once all is encrypted with the new key, a server that is away cannot come back without it."""
    KeyRing.objects.exclude(pk__in=live(database_now())).delete()


def names(rings: Iterable[KeyRing]) -> str:
    return ", ".join(sorted({ring.executor_name for ring in rings}))
