import os
import signal
import socket

import pytest

from scheduler_project.processes.listening import WEB_SETTING, listen
from tests.support.proxy import Proxy
from tests.support.waiting import wait_until


def test_a_client_that_connects_before_the_server_runs_gets_its_answers_without_delay():
    with listen("127.0.0.1", 0, WEB_SETTING) as listener, socket.create_connection(listener.getsockname()):
        accepted, _ = listener.accept()
        with accepted:
            assert accepted.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)


def test_ctrl_c_drains_every_process_and_a_second_one_stops_at_once(sqlite_site):
    site = sqlite_site
    web = site.wait_for_web(site.start("web", READYZ_DRAIN_DELAY_SEC=600))
    wait_until(lambda: site.status("/health") == 200)
    processes = wait_until(lambda: len(web.tree()) == 3 and web.tree())

    os.killpg(web.pid, signal.SIGINT)
    web.wait_for_log("Ctrl-C again")

    for _ in range(20):
        answer = site.get("/readyz")
        assert (answer.status_code, list(answer.json()["checks"])) == (503, ["draining"])
    assert site.status("/admin/login/") == 200
    assert web.tree() == processes
    assert web.stop_at_once(signal.SIGTERM) == 0
    wait_until(lambda: not web.tree())


def test_it_starts_without_its_database_and_finishes_a_request_after_the_drain(postgres_site):
    site = postgres_site
    with Proxy(site.postgres.port) as proxy:
        proxy.cut()
        web = site.start("web", DATABASE_URL=proxy.url_for(site.database_url))
        web.wait_until(lambda: site.status("/readyz") == 503)
        assert site.get("/readyz").json()["checks"]["postgres"]["status"] == "down"
        assert site.status("/health") == 503
        assert site.get("/admin/", headers={"Cookie": "agenda_session=" + "a" * 32}).status_code == 503

        proxy.restore()
        site.wait_for_web(web)

        with socket.create_connection(("127.0.0.1", site.port), timeout=60) as slow_client:
            slow_client.sendall(b"GET /admin/login/ HTTP/1.1\r\nHost: localhost\r\n")
            web.signal(signal.SIGTERM)
            wait_until(lambda: not accepts(site.port))
            slow_client.sendall(b"Connection: close\r\n\r\n")
            assert slow_client.makefile("rb").read().startswith(b"HTTP/1.1 200")
        assert web.wait() == 0


def accepts(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@pytest.mark.parametrize(
    ("role", "port", "setting"), [("web", "port", "SERVER_ADDRESS"), ("up", "health_port", "HEALTH_PORT")]
)
def test_a_taken_port_is_refused_with_the_setting_to_change(make_site, role, port, setting):
    site = make_site(migrated=False)
    with socket.create_server(("127.0.0.1", getattr(site, port))):
        done = site.cli(role, check=False)

    assert done.returncode == 78
    assert f"Port {getattr(site, port)} on 127.0.0.1 is in use" in done.stderr
    assert setting in done.stderr


def test_behind_a_tls_proxy_pages_need_https_and_health_routes_do_not(make_site):
    site = make_site(AGENDA_BEHIND_TLS_PROXY="true", AGENDA_PUBLIC_URL="https://agenda.example")
    site.wait_for_web(site.start("web"))
    proxied = {"Host": "agenda.example", "X-Forwarded-Proto": "https"}

    plain = site.get("/admin/login/", headers={"Host": "agenda.example"})
    secure = site.get("/admin/login/", headers=proxied)

    assert plain.headers["Location"] == "https://agenda.example/admin/login/"
    assert "Secure" in secure.headers["Set-Cookie"]
    assert "max-age" in secure.headers["Strict-Transport-Security"]
    assert site.get("/admin/login/", headers=proxied | {"Host": "other.example"}).status_code == 400
    assert site.get("/readyz", headers={"Host": "other.example"}).status_code == 200
