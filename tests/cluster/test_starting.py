"""Clusters that each need a start of their own."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.cluster.evidence import EACH_SECOND, UNTIL_RELEASED, function
from tests.cluster.rig import HARDLY_PINGING, QUICK
from tests.support.migrated import admin_password_in
from tests.support.waiting import wait_until

DECLARING = """
    from scheduler_project import job
    job("declared", every="1s", overlap="allow")(lambda ctx: None)
"""


def test_servers_that_start_together_before_their_services_migrate_once_and_keep_classic_timings(
    make_cluster, own_postgres
):
    # A ping a minute and both thresholds at two, twenty times as fast.
    classic = {"AGENDA_PING_INTERVAL": 3, "AGENDA_HANDOVER_AFTER": 6, "AGENDA_OFFLINE_AFTER": 6}
    cluster = make_cluster(2, own_postgres, links=False, migrated=False, **QUICK | classic)
    a, b = cluster.servers
    cluster.site.write("declaring.py", DECLARING)
    cluster.postgres.stop()
    cluster.broker.stop()
    a.start(AGENDA_JOB_MODULES="tests.cluster.jobs,declaring")
    b.start()
    for service, waiting in ((cluster.postgres, "database.waiting"), (cluster.broker, "broker.waiting")):
        for server in (a, b):
            server.process.wait_for_log(waiting, 180)
        service.start()
    cluster.start()
    logs = [server.process.log for server in (a, b)]
    assert sum("database.migrating" in log for log in logs) == 1
    assert sum(bool(admin_password_in(log)) for log in logs) == 1
    assert not any("role.died" in log for log in logs)

    cluster.apply(function("classic", tags=["A", "B"], overlap="allow", triggers=EACH_SECOND))
    cluster.next_success("classic", executor_name="server-a")
    cluster.wait_for("declared")
    a.process.kill()
    moved = cluster.next_success("classic", executor_name="server-b")
    [lost] = cluster.site.query("SELECT alive_until FROM executors_executor WHERE name = 'server-a'")
    assert moved["started_at"] >= lost["alive_until"]
    assert moved["passed_tags"] == [["A", "server-a", "offline"]]
    wait_until(lambda: not cluster.site.query("SELECT 1 FROM triggers_job WHERE name = 'declared'"))


def test_a_single_server_moves_to_ha_with_its_history_and_is_woken_with_no_help_from_the_ping(make_cluster):
    cluster = make_cluster(1, links=False)
    [server] = cluster.servers
    alone = {"AGENDA_HA_ENABLED": "false", "AGENDA_EXECUTOR_UUID": None, "AGENDA_SECRET_KEY": None}
    cluster.site.env["AGENDA_HA_ENABLED"] = "false"
    server.start(**alone).wait_until_ready()
    soon = (datetime.now(UTC) + timedelta(hours=1)).isoformat()
    cluster.apply(
        function("kept", UNTIL_RELEASED, triggers=EACH_SECOND), function("due", triggers=[{"at": soon}])
    )
    lost = cluster.wait_for_trace("kept")
    assert cluster.history(id=lost.execution)[0]["tag"] == "default"

    # The only firing server dies just before a slot.
    server.process.kill()
    cluster.evidence.release("kept")
    cluster.site.query("UPDATE triggers_trigger SET at = now(), next_fire_at = now() WHERE at IS NOT NULL")
    cluster.site.env["AGENDA_HA_ENABLED"] = "true"
    server.start(
        AGENDA_EXECUTOR_UUID=(server.site.home / "executor_uuid").read_text().strip(),
        AGENDA_SECRET_KEY=(server.site.home / "secret_key").read_text().strip(),
        **HARDLY_PINGING,
    ).wait_until_ready()
    cluster.wait_for("kept", id=lost.execution, status="UNABLE_TO_DETERMINE", reason="executor_restarted")
    cluster.next_success("kept", routing="primary")
    cluster.wait_for("due", status="SUCCESS")
    assert len(cluster.history("due")) == len(cluster.evidence.traces("due")) == 1
    assert len(cluster.site.query("SELECT 1 FROM executors_executor")) == 1

    cluster.apply(function("woken", tags=["A"], overlap="allow", triggers=EACH_SECOND), prune=True)
    consumed = "SELECT id FROM executors_tag WHERE consumer_boot_id IS NOT NULL"
    [tag] = wait_until(lambda: cluster.site.query(consumed))
    with cluster.broker.client() as redis, redis.monitor() as commands:
        cluster.next_success("woken", tag="A")
        pushes = (seen["command"] for seen in commands.listen() if seen["command"].startswith("LPUSH"))
        assert any(push.startswith(f"LPUSH agenda.tag.{tag['id']} ") for push in pushes)


@pytest.mark.slow
def test_an_installation_moves_from_sqlite_to_postgres_as_the_docs_say(make_site, postgres):
    old, new = make_site(), make_site(postgres, migrated=False)
    old.apply("jobs: [{name: kept, command: echo moved, triggers: [{every: 1h}]}, {name: gone, command: ls}]")
    running = old.wait_for_worker(old.start("worker"))
    for name in ("kept", "gone"):
        old.cli("run", name, "--wait")
    running.stop()
    old.cli("delete", "gone")
    dump = old.folder / "agenda.jsonl"
    excluded = ["--exclude", "contenttypes", "--exclude", "auth.permission"]
    old.cli(
        "manage", "dumpdata", "--all", "--format", "jsonl", "--natural-foreign", *excluded, "--output", dump
    )
    new.cli("manage", "migrate")
    new.cli("manage", "loaddata", dump)

    new.env |= {"AGENDA_HA_ENABLED": "true", "AGENDA_EXECUTOR_UUID": str(old.uuid)}
    new.wait_for_worker(new.start("worker"))
    new.cli("run", "kept", "--wait")
    history = new.json("history")
    assert [(row["job"], row["status"]) for row in history] == [
        (j, "SUCCESS") for j in ("kept", "gone", "kept")
    ]
    assert new.cli("logs", history[-1]["id"]).stdout == "moved\n"
    assert new.cli("export").stdout == old.cli("export").stdout
    assert new.query("SELECT username FROM auth_user") == [{"username": "admin"}]
