"""Servers with other keys, and a change of key."""

import uuid

import pytest
from django.db.models import F

from executors import key_check, presence, secrets
from executors.boot_lock import EarlierBoots
from executors.errors import Refused
from executors.limits import Limits
from executors.models import Executor, KeyRing, Secret
from orchestration.models import Execution
from orchestration.states import Outcome, Reason, RetryRequest, Status
from scheduler_project import Scheduler
from tests.cluster.rig import QUICK
from tests.support.engine import claim_for, job, report
from tests.support.environment import SECRET_KEY

OLD, NEW = SECRET_KEY, "the-new-key-0123456789-abcdefghijklmnopqrstuvwxyz"


class Servers:
    """Workers that are only rows. The test's process has the keys of whichever was named last."""

    def __init__(self, configure):
        self._configure, self.boots = configure, {}

    def use(self, key, *old_keys):
        self._configure(secret_key=key, old_secret_keys=old_keys)

    def start(self, name, *keys):
        earlier, boot_id, own = self.boots.get(name), uuid.uuid4(), uuid.uuid5(uuid.NAMESPACE_DNS, name)
        self._configure(executor_name=name, executor_uuid=own)
        self.use(*keys)
        key_check.admit(boot_id)
        self.boots[name] = presence.register(
            own,
            boot_id,
            earlier=EarlierBoots({earlier.id} if earlier else ()),
            limits=Limits(4, 4),
            handlers={},
        )
        presence.ping(self.boots[name], consuming=True, draining=False)

    def stop(self, name):
        presence.sign_off(self.boots[name])

    def read(self, name, *keys):
        self.use(*keys)
        return secrets.reveal(Secret.objects.get(name=name))


@pytest.fixture
def servers(db, configure):
    configure(ha_enabled=True, multi_tenant_enabled=True, handover_after=1000, offline_after=2000)
    servers = Servers(configure)
    for name in "ab":
        servers.start(name, OLD)
    return servers


def test_another_key_is_refused_before_any_secret_exists_and_leaves_nothing(servers):
    with pytest.raises(Refused, match="secret_key is not that of a, b"):
        servers.start("c", NEW)
    assert Executor.objects.count() == KeyRing.objects.count() == 2


def test_a_server_that_has_not_registered_yet_already_counts(servers, configure):
    for name in "ab":
        servers.stop(name)
    key_check.admit(uuid.uuid4())
    with pytest.raises(Refused, match="not that of b"):
        servers.start("c", NEW)


def test_alone_and_with_no_secrets_a_server_may_take_any_key_even_after_a_crash(servers):
    servers.stop("b")
    servers.start("a", NEW)
    Scheduler().set_secret("KEY", "value")
    assert servers.read("KEY", NEW) == "value"


@pytest.mark.parametrize("recorded", [True, False], ids=["this version", "after 0.1.0"])
def test_stored_secrets_refuse_another_key_until_they_are_set_again(servers, recorded):
    Scheduler().set_secret("KEY", "value")
    for name in "ab":
        servers.stop(name)
    if not recorded:
        KeyRing.objects.all().delete()
    with pytest.raises(Refused, match=r"cannot read 1 of the stored secrets \(default/KEY\)"):
        servers.start("a", NEW)
    Scheduler().set_secret("KEY", "again")
    servers.start("a", NEW)


@pytest.mark.parametrize("recorded", [True, False], ids=["this version", "after 0.1.0"])
def test_a_secret_that_nobody_reads_keeps_no_server_from_starting(servers, recorded):
    for name in ("GOOD", "LOST"):
        Scheduler().set_secret(name, "value")
    Secret.objects.filter(name="LOST").update(ciphertext="não é")
    if not recorded:
        KeyRing.objects.all().delete()
    for name in "ab":
        servers.start(name, OLD)
    result = Scheduler().rekey_secrets()
    assert (result.done, result.unreadable) == (False, ["default/LOST"])


def test_a_command_line_with_another_key_stores_nothing(servers):
    servers.use(NEW)
    with pytest.raises(Refused, match="not that of a, b"):
        Scheduler().set_secret("KEY", "value")
    assert not Secret.objects.exists()


@pytest.mark.parametrize("restarting", [False, True])
def test_the_old_key_is_written_until_every_server_has_the_new_one(servers, restarting):
    if restarting:
        servers.stop("b")
    servers.start("a", NEW, OLD)
    Scheduler().set_secret("EARLY", "one")
    assert servers.read("EARLY", OLD) == "one"
    servers.start("b", NEW, OLD)
    Scheduler().set_secret("LATE", "two")
    assert servers.read("LATE", NEW) == "two"
    with pytest.raises(Refused, match="default/EARLY"):
        servers.start("a", NEW)


def test_rekeying_waits_for_every_server_and_then_covers_every_company(servers):
    Scheduler().add_company("acme")
    for slug in ("default", "acme"):
        Scheduler(slug).set_secret(f"OF_{slug}", slug)
    changed = list(Secret.objects.values_list("updated_at"))
    servers.start("a", NEW, OLD)
    with pytest.raises(Refused, match="not yet that of b"):
        Scheduler().rekey_secrets()
    servers.start("b", NEW, OLD)
    before = Scheduler().rekey_secrets(check=True)
    assert (before.done, before.rekeyed, before.under_old_keys, before.servers_behind) == (False, 0, 2, [])
    after = Scheduler().rekey_secrets()
    assert (after.done, after.rekeyed, after.under_old_keys) == (True, 2, 0)
    assert servers.read("OF_acme", NEW) == "acme"
    assert list(Secret.objects.values_list("updated_at")) == changed


def test_a_server_that_is_gone_does_not_keep_the_old_key_in_use(servers):
    servers.stop("b")
    servers.start("a", NEW, OLD)
    assert Scheduler().rekey_secrets().done
    Scheduler().set_secret("KEY", "value")
    assert servers.read("KEY", NEW) == "value"
    with pytest.raises(Refused, match="cannot read 1"):
        servers.start("b", OLD)


def test_a_server_that_does_not_say_which_key_it_has_holds_up_rekeying(servers):
    KeyRing.objects.filter(executor_name="b").delete()
    assert Scheduler().rekey_secrets(check=True).servers_behind == ["b"]
    Executor.objects.filter(name="b").update(alive_until=F("booted_at"))
    assert Scheduler().rekey_secrets().done


def test_the_arguments_of_a_retry_follow_the_change(servers):
    servers.start("b", NEW, OLD)
    scheduler = Scheduler()
    scheduler.apply({"tags": {"B": "b"}, "jobs": [job("task", tags=["B"], retries={"attempts": 2})]})
    scheduler.run("task")
    [run] = claim_for(servers.boots["b"])
    wish = RetryRequest(3600, secrets.encrypt("[[1], {}]"))
    report(run, Outcome(Status.FAIL, Reason.EXIT_CODE, {"code": 1}, retry=wish))

    def arguments(key):
        servers.use(key)
        return secrets.decrypt(Execution.objects.get(attempt=2).retry_call, "")

    assert arguments(OLD) == "[[1], {}]"
    servers.start("a", NEW, OLD)
    assert scheduler.rekey_secrets().rekeyed == 1
    assert arguments(NEW) == "[[1], {}]"


def test_a_role_with_another_key_exits_with_78(sqlite_site):
    sqlite_site.cli("secrets", "set", "KEY", input="value")
    for role in ("up", "worker", "beat", "web"):
        done = sqlite_site.cli(role, check=False, AGENDA_SECRET_KEY=NEW)
        said = done.stdout + done.stderr
        assert done.returncode == 78, said
        assert "cannot read 1 of the stored secrets" in said
        assert NEW not in said
        assert "Traceback" not in said
    assert not sqlite_site.query("SELECT 1 FROM executors_executor")


@pytest.mark.slow
def test_a_cluster_changes_its_key_one_server_at_a_time_and_no_job_fails(make_cluster):
    cluster = make_cluster(2, links=False, **QUICK).start()
    site, (a, b) = cluster.site, cluster.servers
    both = {"AGENDA_SECRET_KEY": NEW, "AGENDA_OLD_SECRET_KEYS": OLD}

    def restart(server, **keys):
        server.process.stop()
        server.start(**keys).wait_until_ready()

    def works_everywhere():
        for name, server in (("A", a), ("B", b)):
            cluster.next_success(name, executor_name=server.name)

    assert site.server("stranger").cli("worker", check=False, AGENDA_SECRET_KEY=NEW).returncode == 78
    site.cli("secrets", "set", "KEY", input="value-0")
    reading = {"command": 'test -n "$KEY"', "env": {"KEY": {"secret": "KEY"}}, "triggers": [{"every": "1s"}]}
    cluster.apply(*({"name": tag, "tags": [tag], **reading} for tag in "AB"))
    restart(a, **both)
    site.cli("secrets", "set", "KEY", input="value-1", **both)
    works_everywhere()
    assert "not yet that of server-b" in site.cli("secrets", "rekey", check=False, **both).stderr
    restart(b, **both)
    assert site.cli("secrets", "rekey", "--check", check=False, **both).returncode == 1
    assert "Encrypted 1 secret " in site.cli("secrets", "rekey", **both).stdout
    site.cli("secrets", "rekey", "--check", **both)
    restart(a, AGENDA_SECRET_KEY=NEW)
    works_everywhere()
    b.process.stop()
    assert b.start().process.wait() == 78
    assert not cluster.history(status="FAIL")
