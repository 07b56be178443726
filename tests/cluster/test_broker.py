"""One server and its broker: outages, neighbours, and each way to connect."""

import re
import shutil
from contextlib import ExitStack
from itertools import count
from urllib.parse import quote

import pytest
from celery import Celery

from tests.cluster.chaos import faults
from tests.cluster.evidence import EACH_SECOND, UNTIL_RELEASED, command, function
from tests.cluster.services import RabbitMQ, Sentinel
from tests.support.certificates import self_signed
from tests.support.ports import free_port
from tests.support.servers import Redis
from tests.support.waiting import wait_until

PASSWORD = "hunter2;of/redis"
IN_URL = quote(PASSWORD, safe="")
SEND = "import scheduler_project.celery, tests.cluster.jobs as jobs; jobs.{}"


def run_an_ordinary_task(cluster, **env):
    """Sent by a program with the server's settings, so it passes through the broker both ways."""
    before = len(cluster.evidence.notes("ordinary"))
    cluster.servers[0].site.cli("manage", "shell", "-c", SEND.format("ordinary.delay()"), **env)
    wait_until(lambda: len(cluster.evidence.notes("ordinary")) > before)


def brokers_check(server, name="redis"):
    if not server.site.status("/readyz", server.site.health_port):
        return {}
    return server.site.get("/readyz", server.site.health_port).json()["checks"][name]


def started_on(make_cluster, url):
    cluster = make_cluster(1, links=False)
    cluster.servers[0].site.env["BROKER_URL"] = url
    return cluster.start()


def test_jobs_start_while_redis_is_read_only_full_frozen_or_down_and_readyz_says_so(make_cluster):
    cluster = make_cluster(1, links=False, AGENDA_CONCURRENCY=8).start()
    [server], redis = cluster.servers, cluster.broker
    worker = server.role("worker")
    cluster.apply(
        function("long", UNTIL_RELEASED, triggers=EACH_SECOND),
        function("python", overlap="allow", tags=["A"], triggers=EACH_SECOND),
        command("shell", overlap="allow", triggers=EACH_SECOND),
    )
    cluster.wait_for_trace("long")
    for harm, repair, error in [
        ("demote", "promote", "read only"),
        ("fill", "make_room", "maxmemory"),
        ("freeze", "thaw", ""),
        ("kill", "start", "refused"),
    ]:
        with faults.take_away(harm, repair, cluster, redis):
            wait_until(
                lambda said=error: said in brokers_check(server).get("error", "") and not server.is_ready()
            )
            for job in ("python", "shell"):
                cluster.next_success(job)
        wait_until(server.is_ready)
        with Celery(broker=redis.url, set_as_current=False) as app:
            before = len(cluster.evidence.notes("ordinary"))
            # A connection that the worker has given up may still take one message with it.
            wait_until(
                lambda app=app, before=before: (
                    app.send_task("ordinary", queue="agenda.tasks")
                    and len(cluster.evidence.notes("ordinary")) > before
                ),
                interval=0.5,
            )
    assert server.role("worker") == worker
    assert not redis.command("EXISTS", "agenda.probe")
    cluster.evidence.release("long")
    assert cluster.wait_for("long", status="SUCCESS")["id"] == cluster.evidence.traces("long")[0].execution


@pytest.mark.slow
def test_a_worker_that_redis_keeps_refusing_leaks_no_connections(make_cluster):
    cluster = make_cluster(1, links=False).start()
    [server], redis = cluster.servers, cluster.broker
    server.process.wait_for_log("broker.consuming")

    def connections():
        return redis.command("INFO", "stats")["total_connections_received"]

    with faults.take_away("demote", "promote", cluster, redis):
        server.process.wait_for_log("broker.waiting")
        open_files, before, asked = server.role("worker").num_fds(), connections(), count(1)
        wait_until(lambda: connections() - next(asked) > before + 30, interval=1)
        assert server.role("worker").num_fds() < open_files + 6
    assert server.process.log.count("broker.waiting") <= 2


def test_another_celery_apps_tasks_and_variables_are_left_alone(make_cluster, own_redis):
    cluster = make_cluster(1, links=False)
    [server], redis = cluster.servers, cluster.broker
    server.site.env["BROKER_URL"] += "?socket_timeout=5"
    server.site.env |= {f"CELERY_BROKER{part}_URL": own_redis.url for part in ("", "_READ", "_WRITE")}
    with Celery(broker=redis.url, set_as_current=False) as neighbour, neighbour.connection() as connection:
        for _ in range(3):
            neighbour.send_task("neighbours.task")
        # One is at work, and has been for longer than Agenda's own visibility timeout.
        taken = connection.SimpleQueue("celery").get(timeout=30)
        redis.command("ZADD", "unacked_index", 1, taken.delivery_tag)

        cluster.start()
        run_an_ordinary_task(cluster)
        server.process.wait_for_log("broker.tasks_on_celerys_queue count=2")
        assert (redis.command("LLEN", "celery"), redis.command("HLEN", "unacked")) == (2, 1)
    assert own_redis.command("DBSIZE") == 0


@pytest.mark.slow
def test_tasks_that_the_last_release_queued_are_taken_once_their_queue_is_named(make_cluster):
    cluster = make_cluster(1, links=False, AGENDA_TASK_QUEUES="agenda.tasks, celery")
    with Celery(broker=cluster.broker.url, set_as_current=False) as released:
        released.send_task("ordinary")
    cluster.start()
    wait_until(lambda: cluster.evidence.notes("ordinary"))
    run_an_ordinary_task(cluster)
    assert "tasks_on_celerys_queue" not in cluster.site.logs()


def tls_options(certificate, port):
    files = {"tls-cert-file": certificate, "tls-key-file": certificate, "tls-ca-cert-file": certificate}
    return {"tls-port": port, "tls-auth-clients": "no", **files}


def as_words(options):
    return [word for name, value in options.items() for word in (f"--{name}", value)]


def assert_verified_by_celery_and_the_probe(make_cluster, name, url, certificate):
    """The certificate is self-signed, and for 127.0.0.1 alone."""
    cluster = make_cluster(1, links=False)
    [server], trusted = cluster.servers, f"{url}?ssl_ca_certs={certificate}"
    for refused, why in ((url, "self-signed"), (trusted.replace("127.0.0.1", "localhost"), "mismatch")):
        server.start(BROKER_URL=refused).process.wait_for_log("broker.waiting", timeout=180)
        assert re.search(f"broker.waiting .*{why}", server.process.log)
        wait_until(lambda why=why: why in brokers_check(server, name).get("error", ""))
        assert "broker.consuming" not in server.process.log
        server.process.stop()
    for taken in (trusted, f"{url}?ssl_cert_reqs=none"):
        server.start(BROKER_URL=taken).wait_until_ready()
        assert brokers_check(server, name)["tls"]
        run_an_ordinary_task(cluster, BROKER_URL=taken)
        server.process.stop()
    return cluster


@pytest.mark.slow
def test_a_redis_certificate_is_verified(make_cluster, tmp_path):
    certificate, port = self_signed(tmp_path), free_port()
    with Redis(*as_words(tls_options(certificate, port))):
        assert_verified_by_celery_and_the_probe(
            make_cluster, "redis", f"rediss://127.0.0.1:{port}/0", certificate
        )


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_a_rabbitmq_certificate_is_verified(make_cluster, tmp_path):
    certificate, port = self_signed(tmp_path), free_port()
    files = [f"ssl_options.{name} = {certificate}" for name in ("certfile", "keyfile", "cacertfile")]
    with RabbitMQ(f"listeners.ssl.1 = 127.0.0.1:{port}", *files):
        url = f"amqps://guest:guest@127.0.0.1:{port}//"
        cluster = assert_verified_by_celery_and_the_probe(make_cluster, "rabbitmq", url, certificate)
        # Each of several servers is held to its own name.
        both = f"amqps://guest:guest@localhost:{free_port()}//;{url}?ssl_ca_certs={certificate}"
        cluster.servers[0].start(BROKER_URL=both).wait_until_ready()
        run_an_ordinary_task(cluster, BROKER_URL=both)


@pytest.mark.slow
def test_a_unix_socket(make_cluster):
    with Redis("--unixsocket", "redis.sock", password="hunter2") as redis:
        cluster = started_on(make_cluster, f"unix://:hunter2@{redis.folder}/redis.sock?db=3")
        run_an_ordinary_task(cluster)
        celerys_spelling = f"redis+socket://:hunter2@{redis.folder}/redis.sock?virtual_host=3"
        run_an_ordinary_task(cluster, BROKER_URL=celerys_spelling)
        assert redis.command("INFO", "keyspace").keys() == {"db3"}
        redis.stop()
        wait_until(lambda: not cluster.servers[0].is_ready())


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("valkey-server"), reason="needs valkey-server on the PATH")
def test_valkey(make_cluster):
    with Redis(program=shutil.which("valkey-server")) as valkey:
        cluster = started_on(make_cluster, valkey.url.replace("redis", "valkey"))
        with faults.take_away("demote", "promote", cluster, valkey):
            wait_until(lambda: "read only" in brokers_check(cluster.servers[0]).get("error", ""))
        wait_until(lambda: cluster.servers[0].process.log.count("broker.consuming") > 1)
        run_an_ordinary_task(cluster)


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.parametrize("tls", [False, True])
def test_sentinel_is_followed_to_the_new_master(make_cluster, tmp_path, tls):
    certificate, secure_ports = self_signed(tmp_path), [free_port() for _ in range(3)]
    secure = [
        {**tls_options(certificate, port), "tls-replication": "yes"} if tls else {} for port in secure_ports
    ]
    with ExitStack() as servers:
        first = servers.enter_context(Redis(*as_words(secure[0]), password=PASSWORD))
        port = secure_ports[0] if tls else first.port
        follow = ("--replicaof", "127.0.0.1", port, "--masterauth", PASSWORD)
        second = servers.enter_context(Redis(*follow, *as_words(secure[1]), password=PASSWORD))
        wait_until(lambda: second.command("INFO", "replication")["master_link_status"] == "up")
        lines = [f"{name} {value}" for name, value in secure[2].items()]
        sentinel = servers.enter_context(Sentinel(port, PASSWORD, *lines, password="of-sentinel"))
        sentinel.process.wait_for_log("+slave")

        scheme = "sentinels" if tls else "sentinel"
        url = (
            f"{scheme}://:{IN_URL}@127.0.0.1:{free_port()}/2;"  # The first Sentinel is down.
            f"{scheme}://127.0.0.1:{secure_ports[2] if tls else sentinel.port}"
            f"?master_name=agenda&sentinel_password=of-sentinel{f'&ssl_ca_certs={certificate}' * tls}"
        )
        cluster = started_on(make_cluster, url)
        [server], worker = cluster.servers, cluster.servers[0].role("worker")
        cluster.apply(function("steady", overlap="allow", triggers=EACH_SECOND))
        run_an_ordinary_task(cluster)

        first.kill()
        cluster.next_success("steady")
        sentinel.process.wait_for_log("+switch-master")
        server.process.wait_for_log("broker.consuming", count=2)
        wait_until(server.is_ready)
        run_an_ordinary_task(cluster)
        assert (server.role("worker"), brokers_check(server)["tls"]) == (worker, tls)
        assert not any(secret in server.process.log for secret in ("hunter2", "of-sentinel"))


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_rabbitmqs_consumer_timeout_stops_no_executor(make_cluster):
    with RabbitMQ("consumer_timeout = 2000") as rabbitmq:
        cluster = make_cluster(1, links=False, broker=rabbitmq).start()
        [server], worker = cluster.servers, cluster.servers[0].role("worker")
        cluster.apply(function("steady", overlap="allow", triggers=EACH_SECOND))
        # Both of Celery's processes are busy, so the third task is held without being acknowledged.
        with Celery(broker=rabbitmq.url, set_as_current=False) as app:
            for task in ("ordinary-long", "ordinary-long", "ordinary"):
                app.send_task(task, queue="agenda.tasks")
        server.process.wait_for_log("PRECONDITION_FAILED")
        server.process.wait_for_log("broker.consuming", count=2)
        cluster.next_success("steady")
        cluster.evidence.release("ordinary-long")
        wait_until(lambda: cluster.evidence.notes("ordinary"))
        assert server.role("worker") == worker
        assert len(cluster.evidence.notes("ordinary-long")) == 2
