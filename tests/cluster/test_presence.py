import os
import shutil
import uuid
from datetime import timedelta
from types import SimpleNamespace

import psutil
import pytest
from django.db import OperationalError, connection, transaction
from django.db.models import F

from executors import boot_lock, presence, retirement
from executors.boot_lock import BootLock, EarlierBoots
from executors.clock import database_now
from executors.errors import Refused
from executors.limits import Limits
from executors.models import Boot, Executor, Tag
from orchestration.worker import pinger
from orchestration.worker.lease import Lease


def register(executor_uuid, **options):
    options = {"earlier": EarlierBoots(), "limits": Limits(1, 1), "handlers": {}, **options}
    return presence.register(executor_uuid, uuid.uuid4(), **options)


def copied(boot):
    return EarlierBoots(dead={boot.id}, maybe_copied={boot.id})


@pytest.fixture
def b_keeps_pinging(fleet, monkeypatch):
    monkeypatch.setattr(
        presence, "time", SimpleNamespace(monotonic=lambda: 0, sleep=lambda _: fleet.ping("b"))
    )


def test_the_status_follows_the_two_thresholds(fleet):
    fleet.silence("b", 1000)
    fleet.silence("c", 2000)
    assert [view.status for view in fleet.scheduler.executors()] == ["ONLINE", "UNRESPONSIVE", "OFFLINE"]


def test_neither_a_superseded_boot_nor_one_that_signed_off_can_ping(fleet):
    superseded = fleet.boots["a"]
    fleet.boot("a")
    presence.sign_off(superseded)
    presence.sign_off(fleet.boots["b"])
    for boot in (superseded, fleet.boots["b"]):
        assert not presence.ping(boot, consuming=True, draining=False)
    assert [view.status for view in fleet.scheduler.executors()] == ["ONLINE", "OFFLINE", "ONLINE"]


@pytest.mark.parametrize("disk_copied", [False, True])
def test_a_clone_is_refused(fleet, b_keeps_pinging, disk_copied):
    original = fleet.boots["b"]
    with pytest.raises(Refused, match="clone: b is already running"):
        register(original.uuid, earlier=copied(original) if disk_copied else EarlierBoots())
    assert Executor.objects.get(name="b").boot_id == original.id


def test_a_second_server_is_refused_with_ha_off(fleet, b_keeps_pinging, configure):
    configure(ha_enabled=False)
    with pytest.raises(Refused, match="b is already running on this database, and HA is off"):
        register(uuid.uuid4())


def test_after_a_reboot_or_a_clean_stop_there_is_nothing_to_watch(fleet, b_keeps_pinging):
    fleet.silence("b", 1000)
    register(fleet.boots["b"].uuid, earlier=copied(fleet.boots["b"]))
    presence.sign_off(fleet.boots["c"])
    register(fleet.boots["c"].uuid)
    assert Executor.objects.filter(earlier_boots_alive_until=F("booted_at")).count() == 3


def test_the_lock_file_proves_a_death_only_where_it_was_written(tmp_path, monkeypatch):
    monkeypatch.setattr(boot_lock, "_LOCK_TIMEOUT", 0)
    home, executor, boot = tmp_path / "home", uuid.uuid4(), uuid.uuid4()
    home.mkdir()

    def verdict(folder):
        lock = BootLock(folder, executor)
        try:
            return lock.earlier_boots()
        finally:
            os.close(lock.descriptor)

    monkeypatch.setattr(psutil, "boot_time", lambda: 1000.0)
    held = BootLock(home, executor)
    assert held.earlier_boots() == EarlierBoots()
    held.record(boot)
    with pytest.raises(Refused, match="already running on this machine"):
        verdict(home)
    assert verdict(shutil.copytree(home, tmp_path / "copy")) == EarlierBoots()
    os.close(held.descriptor)
    assert verdict(home) == EarlierBoots(dead={boot})
    monkeypatch.setattr(psutil, "boot_time", lambda: 2000.0)
    assert verdict(home) == EarlierBoots(dead={boot}, maybe_copied={boot})


def test_only_a_worker_of_the_same_supervisor_may_live_beside_another(tmp_path, monkeypatch):
    monkeypatch.setattr(boot_lock, "_LOCK_TIMEOUT", 0)
    executor, old_boot = uuid.uuid4(), uuid.uuid4()
    old = BootLock(tmp_path, executor, index=1)
    old.record(old_boot)

    with pytest.raises(Refused, match="already running on this machine"):
        BootLock(tmp_path, executor)
    new = BootLock(tmp_path, executor, index=0, other_indexes=[1])

    assert new.earlier_boots() == EarlierBoots(living={old_boot})
    os.close(old.descriptor)
    assert new.earlier_boots() == EarlierBoots(dead={old_boot})
    os.close(new.descriptor)


def test_a_finishing_boot_keeps_its_runs_alive_for_version_0_1_0_too(fleet, b_keeps_pinging):
    old = fleet.boots["b"]
    new = register(old.uuid, earlier=EarlierBoots(living={old.id}), consuming=True)
    row = Executor.objects.filter(pk=old.executor_id)
    row.update(earlier_boots_alive_until=F("booted_at"))

    assert presence.ping_finishing(old)
    assert row.get().earlier_boots_alive_until > row.get().booted_at

    presence.sign_off(old, replaced=True)
    assert not presence.ping_finishing(old)
    assert row.get().status(row.get().pinged_at) == "ONLINE"
    assert presence.ping(new, consuming=True, draining=False)


@pytest.mark.parametrize(
    ("lost", "then", "forgotten"),
    [
        ("nothing", "", False),
        ("its boot", "", True),
        ("its executor", "", True),
        ("its boot", "a day passes", False),
        ("nothing", "it is removed", False),
        ("its boot", "it is removed", False),
        ("every boot", "it is removed", False),
    ],
)
def test_a_boot_is_forgotten_only_if_the_database_has_gone_back(fleet, lost, then, forgotten):
    earlier, registered_at = fleet.boots["a"], database_now()
    boot = fleet.boot("a")
    Tag.objects.all().delete()
    row = Executor.objects.filter(pk=boot.executor_id)
    if lost != "nothing":
        row.update(boot_id=earlier.id)
        Boot.objects.filter(pk__in=[boot.id] if lost == "its boot" else [boot.id, earlier.id]).delete()
    if lost == "its executor":
        row.delete()
    if then == "it is removed":
        retirement.remove(row.get())
    if then == "a day passes":
        registered_at -= timedelta(days=1)
    assert presence.is_forgotten(boot, registered_at) == forgotten


@pytest.mark.parametrize("outage", ["an error", "silence"])
def test_an_observer_that_was_cut_off_starts_watching_afresh(fleet, monkeypatch, outage):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(pinger, "time", clock)
    observer = pinger.Pinger(
        fleet.boots["a"],
        Lease.create(1),
        lambda: (True, False),
        on_change=lambda: None,
        on_refused=pytest.fail,
    )

    def ping_after(seconds):
        clock.now += seconds
        observer.step()
        return observer.watched_for.total_seconds(), observer.just_back

    def refuse(*_):
        raise OperationalError

    assert [ping_after(0), ping_after(900), ping_after(900)][-1] == (1800, False)
    if outage == "an error":
        with pytest.raises(OperationalError), transaction.atomic(), connection.execute_wrapper(refuse):
            observer.step()
    else:
        clock.now += 1000
    assert observer.watched_for.total_seconds() == 0
    assert [ping_after(1), ping_after(900), ping_after(900)] == [(0, True), (900, True), (1800, False)]
