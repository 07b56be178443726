import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.core.management import call_command
from django.db import DatabaseError, connection, transaction
from django.db.models.functions import Now

from executors import companies, features, presence, secrets
from executors.boot_lock import EarlierBoots
from executors.clock import database_now
from executors.errors import Refused
from executors.limits import Limits
from executors.models import Boot, Executor, FeatureFloor
from orchestration.housekeeping import recovery
from orchestration.models import Execution
from tests.support.engine import job
from tests.support.waiting import wait_until

pytestmark = pytest.mark.django_db(transaction=True)


def register_as_0_1_0(alive_for):
    """It makes no Boot row."""
    now = database_now()
    return Executor.objects.create(
        uuid=uuid.uuid4(),
        name="old-server",
        version="0.1.0",
        boot_id=uuid.uuid4(),
        booted_at=now,
        pinged_at=now - timedelta(hours=1),
        responsive_until=now - timedelta(minutes=30),
        alive_until=now + timedelta(seconds=alive_for),
        earlier_boots_alive_until=now,
    )


def ping_as_0_1_0(old):
    return Executor.objects.filter(pk=old.pk).update(pinged_at=Now(), alive_until=Now() + timedelta(hours=1))


def shut_out():
    return pytest.raises(DatabaseError, match="Upgrade this server")


def test_a_feature_is_refused_while_an_older_server_is_short_of_offline(engine):
    old = register_as_0_1_0(alive_for=600)

    with pytest.raises(Refused, match=r"^Hold needs a newer version of Agenda on old-server \(0\.1\.0\)\."):
        features.require(1, "Hold")

    assert ping_as_0_1_0(old) == 1


def test_a_connection_that_an_older_server_would_show_as_down_is_such_a_feature(engine):
    old, company = register_as_0_1_0(alive_for=600), companies.resolve()
    secrets.store(company, "cache", "redis://127.0.0.1", is_connection=True)

    with pytest.raises(Refused, match=r"^A connection to mysql needs a newer version"):
        secrets.store(company, "erp", "mysql://127.0.0.1", is_connection=True)

    old.delete()
    assert secrets.store(company, "erp", "mysql://127.0.0.1", is_connection=True).is_connection


def test_an_older_boot_that_is_finishing_counts_too(engine):
    Boot.objects.update(feature_level=2)
    later = database_now() + timedelta(hours=1)
    Boot.objects.create(
        id=uuid.uuid4(),
        executor_id=engine.boot.executor_id,
        feature_level=1,
        pinged_at=Now(),
        alive_until=later,
    )

    with pytest.raises(Refused, match=engine.boot.name):
        features.require(2, "Steps")


def test_a_use_that_is_rolled_back_sets_no_floor():
    with transaction.atomic():
        features.require(1, "Hold")
        transaction.set_rollback(True)

    assert ping_as_0_1_0(register_as_0_1_0(alive_for=-1)) == 1


def test_after_the_first_use_an_older_worker_cannot_register_or_ping():
    old = register_as_0_1_0(alive_for=-1)
    row = Executor.objects.filter(pk=old.pk)

    features.require(1, "Hold")

    assert ping_as_0_1_0(old) == 0
    with shut_out():
        register_as_0_1_0(alive_for=600)
    with shut_out():
        row.update(boot_id=uuid.uuid4(), pinged_at=Now(), alive_until=Now() + timedelta(hours=1))
    assert row.update(maintenance=True) == 1
    assert row.update(pinged_at=old.pinged_at, alive_until=old.pinged_at) == 1  # Signing off.


def test_after_the_first_use_an_older_worker_cannot_claim_or_close_runs(engine):
    engine.apply(job("a", overlap="allow"))
    waiting, running = (Execution.objects.filter(pk=engine.run("a")) for _ in range(2))
    Boot.objects.all().delete()
    Executor.objects.update(alive_until=Now())
    running.update(status="RUNNING", boot_id=engine.boot.id)

    features.require(1, "Hold")

    with shut_out():
        waiting.update(status="RUNNING", boot_id=engine.boot.id)
    for status in ("SUCCESS", "FAIL", "UNABLE_TO_DETERMINE"):
        with shut_out():
            running.update(status=status)
    running.update(claim_token=7)
    with shut_out():
        running.update(status="UNABLE_TO_DETERMINE", reason="executor_restarted")


def test_this_version_works_above_the_floor(engine):
    engine.apply(job("a", overlap="allow"))
    features.require(1, "Hold")

    done = engine.run("a")
    engine.work()
    lost = engine.run("a")
    engine.claim()
    again = presence.register(
        engine.boot.uuid,
        uuid.uuid4(),
        earlier=EarlierBoots({engine.boot.id}),
        limits=Limits(4, 4),
        handlers={},
    )
    recovery.close_runs_of([engine.boot.id])

    assert presence.ping(again, consuming=True, draining=False)
    assert (engine.row(done).status, engine.row(lost).status) == ("SUCCESS", "UNABLE_TO_DETERMINE")


def test_a_new_executor_registers_above_the_floor():
    features.require(1, "Hold")

    boot = presence.register(
        uuid.uuid4(), uuid.uuid4(), earlier=EarlierBoots(), limits=Limits(4, 4), handlers={}
    )

    assert Boot.objects.get().executor_id == boot.executor_id


def test_an_older_worker_cannot_come_back_between_the_check_and_the_commit():
    if connection.vendor != "postgresql":
        pytest.skip("SQLite has one writer at a time.")
    old = register_as_0_1_0(alive_for=-1)

    def ping():
        try:
            return ping_as_0_1_0(old)
        finally:
            connection.close()

    def ping_is_blocked():
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND NOT granted")
            return cursor.fetchone()

    with ThreadPoolExecutor() as pool:
        with transaction.atomic():
            features.require(1, "Hold")
            pinged = pool.submit(ping)
            wait_until(ping_is_blocked)
        assert pinged.result() == 0


def test_a_dump_with_a_floor_and_an_older_executor_loads(tmp_path):
    register_as_0_1_0(alive_for=-1)
    features.require(1, "Hold")
    dump = str(tmp_path / "agenda.jsonl")
    excluded = ["contenttypes", "auth.permission"]
    call_command("dumpdata", format="jsonl", output=dump, natural_foreign=True, exclude=excluded)
    call_command("flush", interactive=False)

    call_command("loaddata", dump)

    assert (Executor.objects.get().name, FeatureFloor.objects.get().level) == ("old-server", 1)
