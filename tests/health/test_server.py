import multiprocessing
import socket
import sys
from contextlib import ExitStack

import httpx
import pytest

from health import server as server_module
from health.endpoints import Tenancy
from health.probes import Check, Probe
from health.server import HealthServer
from scheduler_project.processes.listening import HEALTH_SETTING, listen
from scheduler_project.processes.refusal import CannotStart
from tests.health.conftest import client_of, make_health
from tests.support.waiting import wait_until

fork = multiprocessing.get_context("fork")


@pytest.fixture
def serve():
    with ExitStack() as started:

        def start(host="127.0.0.1", port=0):
            listener = listen(host, port, HEALTH_SETTING)
            server = HealthServer(make_health(tenancy=Tenancy(lambda tenant: [])), listener)
            server.port = listener.getsockname()[1]
            server.start()
            started.callback(server.stop)
            return server

        yield start


def get(url, **options):
    return httpx.get(url, timeout=30, trust_env=False, verify=False, **options)


def test_it_answers_any_host_and_prints_nothing(serve, capfd):
    url = f"http://127.0.0.1:{serve().port}"
    assert get(f"{url}/readyz", headers={"Host": "pod.internal"}).json()["status"] == "healthy"
    assert get(f"{url}/admin").status_code == 404
    assert capfd.readouterr() == ("", "")


def test_a_tenant_id_keeps_its_accents(serve):
    assert get(f"http://127.0.0.1:{serve().port}/readyz/tenant/açaí").json()["tenant_id"] == "açaí"


def test_it_listens_on_ipv6(serve):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    assert get(f"http://[::1]:{serve('::1').port}/readyz").status_code == 200


def test_a_taken_port_is_a_clear_error(serve, silent_port):
    with pytest.raises(CannotStart, match=rf"Port {silent_port} .* is in use.*HEALTH_PORT"):
        serve(port=silent_port)


def test_too_many_idle_clients_lose_their_place_to_a_probe(serve, monkeypatch):
    monkeypatch.setattr(server_module, "MOST_IDLE_CLIENTS", 5)
    monkeypatch.setattr(server_module, "REQUEST_TIMEOUT", 600)
    monkeypatch.setattr(server_module._Handler, "timeout", 600)
    port = serve().port
    with ExitStack() as stack:
        idle = [stack.enter_context(socket.create_connection(("127.0.0.1", port), 30)) for _ in range(20)]
        assert get(f"http://127.0.0.1:{port}/readyz").status_code == 200
        assert {client.recv(1) for client in idle[:15]} == {b""}


def test_a_request_that_never_ends_is_hung_up_on(serve, monkeypatch):
    monkeypatch.setattr(server_module, "REQUEST_TIMEOUT", 0.3)
    monkeypatch.setattr(server_module._Handler, "timeout", 600)
    with socket.create_connection(("127.0.0.1", serve().port), 30) as client:
        client.sendall(b"GET /readyz HTTP/1.1\r\nHost: a")
        assert client.recv(1) == b""


def test_a_forked_child_neither_keeps_the_port_nor_stops_the_server(serve):
    server = serve()
    running, done = fork.Event(), fork.Event()

    def job():
        server.stop()
        running.set()
        done.wait(60)

    child = fork.Process(target=job)
    child.start()
    try:
        assert running.wait(30)
        assert get(f"http://127.0.0.1:{server.port}/readyz").status_code == 200
        server.stop()
        assert get(f"http://127.0.0.1:{serve(port=server.port).port}/readyz").status_code == 200
    finally:
        done.set()
        child.join()


def test_a_child_forked_before_the_self_probe_passed_carries_it_on(patient):
    mended = []
    health = make_health(Probe("late_db", lambda: Check("up" if mended else "down")))
    health.start_self_probe()

    def web_process():
        mended.append(True)
        wait_until(lambda: client_of(health).get("/health").status_code == 200)
        sys.exit(42)

    child = fork.Process(target=web_process)
    child.start()
    child.join()
    mended.append(True)
    assert child.exitcode == 42
