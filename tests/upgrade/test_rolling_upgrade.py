"""The last release makes a cluster and runs it. Its servers are then upgraded one at a time, under load."""

import re

import httpx
import pytest

from tests.cluster.chaos.trial import conclude
from tests.cluster.chaos.workload import SEMAPHORES
from tests.cluster.conftest import show_logs_of
from tests.cluster.evidence import EACH_SECOND, command, function
from tests.cluster.rig import Cluster
from tests.support.site import PROGRAMS
from tests.support.waiting import wait_until
from tests.upgrade.release import VERSION, install_release, path_of_the_tests_alone

_BUSY = {"overlap": "allow", "triggers": EACH_SECOND}
# Each gate is contended from all three servers, so both versions have to keep it together.
JOBS = [
    *(function(f"own-{tag}", 0.2, tags=[tag], **_BUSY) for tag in "ABC"),
    *(command(f"abort-{tag}", 0.8, tags=[tag], semaphores=["pair"], **_BUSY) for tag in "ABC"),
    *(command(f"wait-{tag}", tags=[tag], semaphores=["turn"], when_full="wait", **_BUSY) for tag in "ABC"),
    command("forbid", 1.4, tags=["A", "B", "C"], triggers=EACH_SECOND),
    command("queue", 0.2, tags=["B", "C"], overlap="queue", triggers=EACH_SECOND),
    function("retry", fail_first=1, tags=["A", "C"], retries={"attempts": 2, "delay": 1}, **_BUSY),
    command("parent", tags=["A", "B"], **_BUSY),
    command("child", tags=["C"], after=["parent"], overlap="allow"),
    function("with-data"),
    command("by-hand", overlap="allow"),
]
STEPS = {
    "name": "closing",
    "steps": [command("first", tags=["A"]), command("last", tags=["C"], after=["first"])],
}


def _job(**keys):
    return "POST", "/apply", {"jobs": [{"name": "new", **keys}]}


# Requests whose result the release would misread.
NEEDS_THE_NEW_VERSION = [
    ("POST", "/apply", {"jobs": [STEPS]}),
    _job(command="true", wait_for={"approval": "operator"}),
    _job(command="true", env={"KEY": {"secret": "KEY", "prefix": "Bearer "}}),
    _job(command="true", alerts=[{"to": "ops@example.com", "done_by": "1h"}]),
    *(
        _job(command="true", alerts=[{"to": "ops@example.com", "events": [event]}])
        for event in ("aborted", "approval_needed", "succeeded")
    ),
    _job(command="true", alerts=[{"to": "ops@example.com", "language": "pt-BR"}]),
    _job(http={"url": "https://127.0.0.1:1", "verify": False}),
    _job(http={"url": "https://127.0.0.1:1", "success": [404]}),
    ("POST", "/apply", {"calendars": {"banks": {"country": "BR", "optional": ["Carnaval"]}}}),
    ("POST", "/apply", {"shared": {"alerts": [{"to": "ops@example.com", "events": ["executor_offline"]}]}}),
    ("POST", "/apply", {"shared": {"semaphores": {"sefaz": 10}}}),
    ("PUT", "/company/concurrency", {"limit": 100}),
    ("POST", "/jobs/by-hand/run", {"key": "once"}),
    ("POST", "/jobs/with-data/run", {"data": {"note": {"secret": "KEY"}}}),
    ("PUT", "/secrets/files", {"value": "mysql://127.0.0.1:1/files", "connection": True}),
    ("PUT", "/shared/secrets/HOOK", {"value": "http://127.0.0.1:1/hook"}),
    ("POST", "/silences", {"duration": "1h", "reason": "Upgrade"}),
    ("PUT", "/hold", {"duration": "1s"}),
]


@pytest.fixture
def cluster(postgres, request):
    """Three servers of the release, at work on a database that it made."""
    settings = {"PYTHONPATH": path_of_the_tests_alone(), "AGENDA_CONCURRENCY": 6, "AGENDA_SYNC_INTERVAL": 1}
    released = install_release()
    with Cluster(postgres, 3, links=False, migrated=False, **settings) as cluster:
        for site in (cluster.site, *(server.site for server in cluster.servers)):
            site.program = released
        show_logs_of(cluster, request).start().apply(*JOBS, semaphores=SEMAPHORES)
        yield cluster


class Api:
    """A web server of the version that this server has."""

    def __init__(self, server, token):
        self.process = server.site.wait_for_web(server.site.start("web"))
        self._url, self._headers = f"{server.site.url}/api/v1", {"Authorization": f"Bearer {token}"}

    def __call__(self, method, path, body=None):
        options = {"headers": self._headers, "timeout": 60, "verify": False, "trust_env": False}
        return httpx.request(method, self._url + path, json=body, **options)

    def run(self, cluster, job):
        answer = self("POST", f"/jobs/{job}/run")
        assert answer.is_success, answer.text
        cluster.wait_for(job, id=answer.json()["id"], status="SUCCESS")


def work_a_while(cluster):
    """Until each server has run its own job ten times more, and a chain has crossed from one to another."""
    newest = cluster.newest_id()

    def has_worked(server):
        rows = cluster.history(f"own-{server.name[-1].upper()}", executor_name=server.name, status="SUCCESS")
        return sum(row["id"] > newest for row in rows) >= 10

    wait_until(lambda: all(map(has_worked, cluster.servers)), 180, "a server runs nothing", interval=0.5)
    cluster.wait_for("child", after=newest, status="SUCCESS")


def start_upgraded(cluster, server):
    server.site.program = PROGRAMS / "agenda"
    server.start().wait_until_ready()
    work_a_while(cluster)


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_a_cluster_of_the_last_release_is_upgraded_one_server_at_a_time_under_load(cluster):
    first, second, last = cluster.servers
    site = cluster.site
    token = site.cli("tokens", "create", "deploy", "--superuser").stdout.strip()
    old_api, new_api = Api(last, token), None
    work_a_while(cluster)
    assert site.query("SELECT to_regclass('executors_boot') AS boots") == [{"boots": None}]

    for server, still_old in ((first, [second, last]), (second, [last])):
        assert server.process.stop() == 0
        start_upgraded(cluster, server)
        new_api = new_api or Api(server, token)

        # Both versions write to the new schema, and each reads what the other wrote.
        for writer, reader in ((old_api, new_api), (new_api, old_api)):
            text = f"After {server.name}, by {writer.process.pid}"
            assert writer("PUT", "/jobs/by-hand", JOBS[-1] | {"description": text}).is_success
            writer.run(cluster, "by-hand")
            assert text in reader("GET", "/jobs/by-hand").text
            assert reader("GET", "/executions").is_success

        exported = new_api("GET", "/export").text
        for request in NEEDS_THE_NEW_VERSION:
            answer = new_api(*request)
            assert answer.is_client_error, request
            assert "needs a newer version" in answer.text, request
            assert re.findall(rf"(server-\w) \({VERSION}\)", answer.text) == [one.name for one in still_old]
        assert new_api("GET", "/export").text == exported
        assert site.query("SELECT * FROM executors_featurefloor") == []

    old_api.process.stop()
    assert last.process.stop() == 0
    for request in NEEDS_THE_NEW_VERSION:
        answer = new_api(*request)
        assert answer.is_success, (request, answer.text)
    # A slot that waits at this limit is never late, so a slow machine would not shed what has piled up.
    assert new_api("PUT", "/company/concurrency", {"limit": None}).is_success

    # From now on the database itself keeps the release out.
    returning = last.site.start("worker")
    returning.wait_for_log("This database uses features of a newer version of Agenda")
    assert last.name not in cluster.available()
    returning.kill()

    start_upgraded(cluster, last)
    new_api.run(cluster, "closing")
    site.program = PROGRAMS / "agenda"
    record, violations = conclude(cluster, [*JOBS, STEPS])

    assert violations == []
    assert {row["status"] for row in record.rows.values()} & {
        "INTERRUPTED",
        "UNABLE_TO_DETERMINE",
        "NO_JOBINFO",
    } == set()
    assert [row for row in record.rows.values() if row["dead_letter"]] == []
