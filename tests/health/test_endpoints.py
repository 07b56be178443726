import threading
from datetime import datetime
from unittest.mock import ANY

import pytest

from health.breaker import CircuitOpen
from health.endpoints import MOST_TENANT_LOOKUPS, Health, Tenancy, TenantNotFound
from health.probes import Check, Probe
from tests.health.conftest import client_of, make_health
from tests.support.waiting import wait_until

pytestmark = pytest.mark.usefixtures("patient")

UP = Probe("postgres", lambda: None, tls=True)
DRAINING = {"draining": {"status": "down", "reason": "graceful drain in progress"}}


def raising(error):
    def run(*arguments):
        raise error

    return run


def answer(health, path):
    response = client_of(health).get(path)
    return response.status_code, response.json()


def test_readyz_has_the_shape_of_the_contract():
    health = make_health(UP, Probe("redis", lambda: Check("n/a", reason="elsewhere")))
    status, body = answer(health, "/readyz")
    assert (status, body) == (
        200,
        {
            "status": "healthy",
            "checks": {
                "postgres": {"status": "up", "latency_ms": ANY, "tls": True},
                "redis": {"status": "n/a", "reason": "elsewhere"},
            },
            "version": "1.2.3",
            "deployment_mode": "local",
        },
    )
    assert type(body["checks"]["postgres"]["latency_ms"]) is int


@pytest.mark.parametrize(("status", "code"), [("skipped", 200), ("degraded", 503), ("down", 503)])
def test_one_check_decides_readiness(status, code):
    assert answer(make_health(UP, Probe("other", lambda: Check(status))), "/readyz")[0] == code


def test_every_request_probes_again():
    statuses = iter(["up", "down", "up"])
    health = make_health(Probe("db", lambda: Check(next(statuses))))
    assert [answer(health, "/readyz")[0] for _ in range(3)] == [200, 503, 200]


def test_no_error_or_reason_shows_a_secret():
    url = "redis://:hunter2@cache"
    health = make_health(
        Probe("raised", raising(OSError(url))),
        Probe("cut", raising(OSError("x" * 480 + url))),
        Probe("returned", lambda: Check("degraded", error=url, reason=url)),
    )
    text = client_of(health).get("/readyz").text
    assert "redis://***@cache" in text
    assert "hunter" not in text


def test_a_list_of_probes_that_cannot_be_made_is_not_ready():
    health = Health(raising(ValueError("bad URL")), version="1", deployment_mode="local", draining=bool)
    status, body = answer(health, "/readyz")
    assert (status, body["checks"]) == (503, {"probes": {"status": "down", "error": "bad URL"}})


@pytest.mark.parametrize("path", ["/readyz", "/readyz/tenant/acme"])
def test_draining_is_the_only_check_and_nothing_is_probed(path):
    calls = []
    health = make_health(
        Probe("db", lambda: calls.append(1)), draining=lambda: True, tenancy=Tenancy(calls.append)
    )
    status, body = answer(health, path)
    assert (status, body["status"], body["checks"], calls) == (503, "unhealthy", DRAINING, [])


def test_health_turns_true_once_the_self_probe_passes_and_stays_so_without_probing():
    statuses = []
    mended = threading.Event()

    def run():
        statuses.append("up" if mended.is_set() else "down")
        return Check(statuses[-1])

    health = make_health(Probe("boot_db", run), draining=lambda: True)
    unhealthy = (503, {"status": "unhealthy", "reason": "self-probe failed"})
    assert answer(health, "/health") == unhealthy
    health.start_self_probe()
    wait_until(lambda: len(statuses) >= 2)
    assert answer(health, "/health") == unhealthy
    assert 'selfprobe_result{dep="boot_db"} 0.0' in client_of(health).get("/metrics").text

    mended.set()
    wait_until(lambda: answer(health, "/health") == (200, {"status": "healthy"}))
    assert 'selfprobe_result{dep="boot_db"} 1.0' in client_of(health).get("/metrics").text
    assert answer(health, "/health")[0] == 200
    assert statuses.count("up") == 1


def test_a_server_that_is_ready_is_also_alive(thaw):
    calls = []

    def first_call_hangs():
        calls.append(1)
        if len(calls) == 1:
            thaw.wait()

    health = make_health(Probe("slow_at_boot", first_call_hangs))
    health.start_self_probe()
    wait_until(lambda: calls)
    assert [answer(health, path)[0] for path in ("/health", "/readyz", "/health")] == [503, 200, 200]


def test_the_self_probe_covers_what_readyz_leaves_to_the_tenant_route():
    statuses = ["down"]
    shared = Probe("boot_broker", lambda: Check(statuses[-1]))
    health = make_health(Probe("boot_broker", lambda: Check("n/a")), tenancy=Tenancy(list, [shared]))
    health.start_self_probe()
    wait_until(lambda: 'selfprobe_result{dep="boot_broker"} 0.0' in client_of(health).get("/metrics").text)
    assert answer(health, "/readyz")[1]["checks"] == {"boot_broker": {"status": "n/a"}}
    assert answer(health, "/health")[0] == 503

    statuses.append("up")
    assert [answer(health, path)[0] for path in ("/readyz", "/health")] == [200, 200]
    assert 'selfprobe_result{dep="boot_broker"} 1.0' in client_of(health).get("/metrics").text


def test_a_worker_that_has_not_joined_is_alive_but_not_ready():
    health = make_health(UP, started=lambda: False)
    health.start_self_probe()
    status, body = answer(health, "/readyz")
    assert (status, body["checks"]["executor"]["status"]) == (503, "down")
    assert answer(health, "/health")[0] == 200


def test_tenant_routes_need_multi_tenant_mode():
    assert answer(make_health(), "/readyz/tenant/acme") == (400, {"error": "multi-tenant mode is disabled"})


def test_a_tenant_is_answered_with_its_own_probes():
    health = make_health(tenancy=Tenancy(lambda tenant: [Probe(f"upstream_{tenant}", lambda: Check("down"))]))
    status, body = answer(health, "/readyz/tenant/acme/")
    assert (status, body["tenant_id"]) == (503, "acme")
    assert {name: check["status"] for name, check in body["checks"].items()} == {
        "tenant_manager": "up",
        "upstream_acme": "down",
    }


def test_an_unknown_tenant_is_not_found():
    health = make_health(tenancy=Tenancy(raising(TenantNotFound())))
    assert answer(health, "/readyz/tenant/x") == (404, {"error": "tenant not found", "tenant_id": "x"})


@pytest.mark.parametrize("tenant_id", ["a%00b", "a" * 300])
def test_an_impossible_id_never_reaches_the_database(tenant_id):
    assert answer(make_health(tenancy=Tenancy(raising(OSError()))), f"/readyz/tenant/{tenant_id}")[0] == 404


def test_an_open_breaker_is_shown():
    health = make_health(
        Probe("tenant_manager", raising(CircuitOpen())), tenancy=Tenancy(raising(CircuitOpen()))
    )
    check = {"status": "down", "latency_ms": ANY, "error": "circuit breaker open", "breaker_state": "open"}
    for path in ("/readyz", "/readyz/tenant/acme"):
        status, body = answer(health, path)
        assert (status, body["checks"]) == (503, {"tenant_manager": check})


def test_frozen_lookups_are_down_in_time_and_bounded_whatever_the_ids(hasty, thaw):
    asked = []

    def frozen(tenant_id):
        asked.append(tenant_id)
        thaw.wait()

    health = make_health(tenancy=Tenancy(frozen))
    for number in range(MOST_TENANT_LOOKUPS + 4):
        status, body = answer(health, f"/readyz/tenant/{number}")
        assert (status, body["checks"]["tenant_manager"]["error"]) == (503, "no answer within 0.05 s")
    wait_until(lambda: len(asked) >= MOST_TENANT_LOOKUPS)
    assert len(asked) == MOST_TENANT_LOOKUPS


def test_only_the_web_server_has_a_version():
    status, body = answer(make_health(serves_version=True), "/version")
    assert (status, body) == (200, {"version": "1.2.3", "requestDate": ANY})
    assert datetime.fromisoformat(body["requestDate"]).tzinfo
    assert answer(make_health(), "/version")[0] == 404


def test_other_paths_go_to_the_application():
    def application(environ, start_response):
        start_response("200 OK", [])
        return [b"the application"]

    client = client_of(make_health(UP), application)
    assert {client.get(path).text for path in ("/", "/healthy", "/readyz/x")} == {"the application"}
    assert client.get("/readyz/?verbose").json()["status"] == "healthy"


def test_head_has_no_body_and_other_methods_are_refused():
    client = client_of(make_health(UP))
    head, post = client.head("/health"), client.post("/health")
    assert (head.status_code, head.content) == (503, b"")
    assert int(head.headers["Content-Length"]) == len(client.get("/health").content)
    assert (post.status_code, post.headers["Allow"]) == (405, "GET, HEAD")
