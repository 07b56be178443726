"""A real promotion of a real standby, under running servers whose URL names both."""

import json
from contextlib import contextmanager

import pytest

from tests.cluster.evidence import EACH_SECOND, UNTIL_RELEASED, command
from tests.cluster.replication import ReplicatedPostgres
from tests.support.proxy import Proxy
from tests.support.waiting import wait_until

# The next execution gets the id 1001, as if that many had been made.
SKIP_IDS = "SELECT setval('orchestration_execution_id_seq', 1000)"


@pytest.fixture
def pair():
    with ReplicatedPostgres() as postgres:
        yield postgres


@contextmanager
def forgetting(pair):
    """What is committed inside it is lost in a failover."""
    with Proxy(pair.port) as link, pair.standby(through=link) as standby:
        pair.wait_for(standby)
        link.cut()
        yield
        pair.kill()
        pair.promote(standby)


def talker(company, code):
    """It says who it is until it is released."""
    script = f"""
        until [ -e released-{company} ]; do echo {company} speaks; touch {company}-runs; sleep 0.2; done
        echo {company} ends; exit {code}"""
    return {"name": "talk", "command": script, "overlap": "allow"}


@pytest.mark.slow
def test_a_run_and_a_schedule_go_on_through_a_promotion(pair, make_cluster):
    cluster = make_cluster(1, database=pair, links=False)
    site = cluster.site
    web = site.start("web")
    cluster.start().apply(command("long", UNTIL_RELEASED), command("tick", triggers=EACH_SECOND))
    site.cli("run", "long")
    cluster.wait_for_trace("long")

    for _ in range(2):  # There and back, so that the standby is once the first host.
        with pair.standby() as standby:
            pair.make_synchronous(standby)
            pair.kill()
            wait_until(lambda: not cluster.servers[0].is_ready() and site.status("/readyz") == 503)
            pair.promote(standby)
        cluster.start().next_success("tick")
        site.wait_for_web(web)

    cluster.evidence.release("long")
    cluster.wait_for("long", status="SUCCESS")
    assert len(cluster.servers[0].site.processes) == 1
    slots = [trace.slot for trace in cluster.evidence.traces("tick")]
    assert len(slots) == len(set(slots))


def test_a_run_whose_id_a_lagging_standby_gives_out_again_reaches_no_other_row(pair, make_cluster):
    cluster = make_cluster(1, database=pair, links=False, MULTI_TENANT_ENABLED="true")
    site, server = cluster.site, cluster.servers[0]
    server.start()
    for company, code in (("acme", 7), ("globex", 0)):
        site.apply(json.dumps({"company": company, "jobs": [talker(company, code)]}))
    server.wait_until_ready()

    def start_run(company):
        site.query(SKIP_IDS)
        key = site.json("run", "talk", "--company", company)["id"]
        wait_until((site.folder / f"{company}-runs").exists)
        return key

    with forgetting(pair):
        forgotten = start_run("acme")
    assert not cluster.history()
    assert start_run("globex") == forgotten

    cluster.evidence.release("acme")
    server.process.wait_for_log("execution.finished")
    assert [row["status"] for row in cluster.history()] == ["RUNNING"]
    cluster.evidence.release("globex")

    assert cluster.wait_for("talk", status="SUCCESS")["exit_code"] == 0
    output = site.cli("logs", forgotten, "--company", "globex").stdout
    assert set(output.splitlines()) == {"globex speaks", "globex ends"}


@pytest.mark.slow
def test_servers_that_restarted_reloaded_or_joined_within_the_lag_go_on(pair, make_cluster):
    cluster = make_cluster(3, database=pair, links=False)
    restarted, reloaded, joined = cluster.servers
    for server in (restarted, reloaded):
        server.start().wait_until_ready()

    with forgetting(pair):
        # So that the one which joins gets another id the second time.
        cluster.site.query("SELECT setval('executors_executor_id_seq', 1000)")
        restarted.process.stop()
        for server in (restarted, joined):
            server.start().wait_until_ready()
        for count in (1, 2):
            reloaded.site.cli("reload")
            reloaded.process.wait_for_log("role.ended role=worker", count=count)
        workers = [server.role("worker") for server in (restarted, reloaded)]

    for server in cluster.servers:
        server.process.wait_for_log("executor.forgotten")
    joined.process.wait_for_log("executor.registered", count=2)
    jobs = [command(tag, tags=[tag], fallback_to_primary=False, triggers=EACH_SECOND) for tag in "ABC"]
    cluster.apply(*jobs)
    for tag in "ABC":
        cluster.next_success(tag)
    assert [server.role("worker") for server in (restarted, reloaded)] == workers
    assert "executor.superseded" not in cluster.site.logs()


@pytest.mark.slow
def test_a_forgotten_server_that_was_retired_meanwhile_does_not_come_back(pair, make_cluster):
    cluster = make_cluster(2, database=pair, links=False).start()
    retired, heir = cluster.servers
    with forgetting(pair):
        retired.process.stop()
        retired.start().wait_until_ready()
        retired.process.freeze()
    wait_until(lambda: cluster.available() == {heir.name})
    cluster.site.cli("retire", retired.name, "--to", heir.name)

    retired.process.thaw()

    assert retired.process.wait() == 78
    assert [one["name"] for one in cluster.site.json("executors")] == [heir.name]
