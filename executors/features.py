"""Keeps what an older version would misread out of the database until no such version runs.

Each boot records its feature level. The first use of a level raises the floor, and from then on the database
itself refuses workers below it: see the `feature_floor` migrations of `executors` and `orchestration`.
"""

from django.db import connection, transaction
from django.db.models import Exists, OuterRef, Q
from django.db.models.functions import Now

from executors.clock import database_now
from executors.errors import Refused, phrase
from executors.models import Boot, Executor, FeatureFloor

# Raised by each version that stores something which an older one would misread. Version 0.1.0 counts as 0.
FEATURE_LEVEL = 1

# With a level, names the advisory lock that a worker of that level shares while it registers or pings.
_LEVEL_LOCK = int.from_bytes(b"agfl")


def require(level: int, what: str) -> None:
    """Refuse `what` while a server below `level` is short of offline. Otherwise shut such servers out.

    Call it in the transaction that stores the thing, so that a dry run or a failure sets no floor.
    `what` begins the message, as in "The key 'verify'". Make it with `phrase` to have it translated.
    """
    if FeatureFloor.objects.filter(level__gte=level).exists():
        return
    with transaction.atomic():
        _block_pings_below(level)
        if older := _servers_below(level):
            raise Refused(
                phrase(
                    "{what} needs a newer version of Agenda on {servers}. Upgrade or stop each older server, "
                    "and try again when none is running.",
                    what=what,
                    servers=", ".join(older),
                )
            )
        FeatureFloor.objects.get_or_create(level=level)


def in_use(level: int) -> Exists:
    """An SQL test that no server below `level` can run any more, for a value that one would misread."""
    return Exists(FeatureFloor.objects.filter(level__gte=level))


def first_release_runs() -> Exists:
    """An SQL test that a server of version 0.1.0, which makes no row for its boot, is short of offline."""
    its_boot = Boot.objects.filter(pk=OuterRef("boot_id"))
    return Exists(Executor.objects.filter(~Exists(its_boot), alive_until__gt=Now()))


def _block_pings_below(level: int) -> None:
    """Until the transaction ends, so that no older worker comes back between the check and the commit."""
    if connection.vendor == "postgresql":  # A transaction on SQLite locks the whole database.
        with connection.cursor() as cursor:
            for lower in range(level):
                cursor.execute("SELECT pg_advisory_xact_lock(%s, %s)", [_LEVEL_LOCK, lower])


def _servers_below(level: int) -> list[str]:
    now = database_now()
    claiming_boot_is_new = Boot.objects.filter(pk=OuterRef("boot_id"), feature_level__gte=level)
    older_boot_lives = Boot.objects.filter(
        executor=OuterRef("pk"), feature_level__lt=level, alive_until__gt=now
    )
    older = Executor.objects.filter(
        (Q(alive_until__gt=now) & ~Exists(claiming_boot_is_new)) | Exists(older_boot_lives)
    )
    return [f"{one.name} ({one.version})" if one.version else one.name for one in older]
