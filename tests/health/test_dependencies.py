import shutil
import sqlite3
import ssl
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil
import psycopg
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from health import probes
from health.checking import run_probes
from health.dependencies import check_url, dependency_name, probe_for_url
from health.drivers import http as http_driver
from health.drivers import postgres as postgres_driver
from tests.support.ports import free_port
from tests.support.processes import Process
from tests.support.proxy import Proxy
from tests.support.servers import Postgres, Redis
from tests.support.waiting import wait_until

pytestmark = pytest.mark.usefixtures("patient")


def check(url, name="dependency"):
    return run_probes([probe_for_url(name, url)], scope=url)[name].check


def posture(url, name="dependency"):
    result = check(url, name)
    return result.status, result.tls


def connections_to(port):
    return [each for each in psutil.Process().net_connections() if each.raddr and each.raddr.port == port]


class Upstream(BaseHTTPRequestHandler):
    """GET /403 answers 403, and /403/s3 does so as S3 would."""

    def do_GET(self):
        self.send_response(int(self.path.split("/")[1]))
        if self.path.endswith("/s3"):
            self.send_header("x-amz-request-id", "1")
        self.send_header("Location", "/500")
        self.end_headers()

    def log_message(self, *arguments):
        pass


@contextmanager
def upstream(tls=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), Upstream) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.mark.parametrize(
    ("url", "name"),
    [
        (" PostgreSQL://db/x ", "postgres"),
        ("sqlite:///x", "sqlite"),
        ("rediss://cache", "redis"),
        ("valkey://cache", "redis"),
        ("amqps://queue//", "rabbitmq"),
        ("filesystem:///x", "filesystem"),
    ],
)
def test_a_url_gives_the_name_of_the_contract(url, name):
    check_url(url)
    assert dependency_name(url) == name


@pytest.mark.parametrize(
    "url",
    [
        "",
        "hunter2",
        "ftp://ana:hunter2@db",
        "redis://:hunter2/x@cache",
        "redis://:hunter2@cache/first",
        "redis://:hunter2@",
        "amqp://ana:12/hunter2@queue",
        "postgres://ana:hunter2?x@db",
        "postgres://ana:hunter2@db:port/x",
        "postgres://db/x?hunter2=1",
        "https://ana:[hunter2]@erp:0",
        "http://erp\nhunter2",
        "sqlite://:memory:",
        "filesystem://",
    ],
)
def test_an_unusable_url_is_refused_without_being_quoted(url):
    with pytest.raises(ValueError, match="URL") as refusal:
        check_url(url)
    assert "hunter2" not in str(refusal.value)


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(
    scheme=st.sampled_from(["postgres", "redis", "amqp", "https", "sqlite"]),
    rest=st.lists(st.sampled_from([*"a1:@/?#[]%=&;,. é", "hunter2", "%ff", "%00", "xn--"])).map("".join),
)
def test_any_url_is_taken_or_refused_in_our_own_words(scheme, rest):
    refusal = "URL"
    try:
        check_url(f"{scheme}://{rest}")
    except ValueError as error:
        refusal = str(error)
    assert "URL" in refusal
    assert "hunter2" not in refusal


@pytest.mark.parametrize(
    ("url", "tls"),
    [
        ("postgres://ana:p@hunter2@{}/x", False),
        ("postgres://ana:hunter2@{}/x?sslmode=require", True),
        ("redis://:hunter2@{}", False),
        ("rediss://:hunter2@{}", True),
        ("amqp://ana:hunter2@{}//", False),
        ("amqps://ana:hunter2@{}//", True),
        ("http://ana:hunter2@{}/", False),
        ("https://{}/hunter2", True),
    ],
)
def test_a_dependency_that_is_down_still_has_its_posture(url, tls, refusing_port):
    result = check(url.format(f"127.0.0.1:{refusing_port}"))
    assert (result.status, result.tls) == ("down", tls)
    assert "refused" in result.error
    assert "hunter2" not in result.error


@pytest.mark.parametrize("scheme", ["postgres", "redis", "rediss", "amqp", "amqps", "http", "https"])
def test_probes_of_a_silent_server_give_up_their_connections(scheme, silent_port, hasty):
    url = f"{scheme}://127.0.0.1:{silent_port}"
    before = set(threading.enumerate())
    assert {check(url).status for _ in range(3)} == {"down"}
    wait_until(lambda: set(threading.enumerate()) <= before)
    assert connections_to(silent_port) == []


def test_postgres(postgres):
    # The probe's own limit on logging in is fixed, and a loaded machine may pass it.
    wait_until(lambda: posture(f"{postgres.url}?pool=true") == ("up", False))
    wait_until(lambda: "does not exist" in check(postgres.url_of("missing")).error)
    wait_until(lambda: posture(f"{postgres.url}?sslmode=require") == ("down", True))


def test_postgres_that_freezes_after_the_login_is_given_up(postgres):
    with Proxy(postgres.port) as proxy, closing(psycopg.connect(proxy.url_for(postgres.url))) as connection:
        proxy.blackhole()
        with pytest.raises(TimeoutError, match="a query got no answer"):
            postgres_driver._is_read_only(connection.pgconn, 0.05)


def test_redis_is_up_with_its_password_and_again_after_a_freeze(monkeypatch):
    with Redis(password="hunter2") as server:
        assert posture(server.url) == posture(server.url.replace("redis", "valkey")) == ("up", False)
        assert check(server.url.replace("hunter2", "wrong")).status == "down"
        server.freeze()
        with monkeypatch.context() as briefly:
            briefly.setattr(probes, "FAST_DEADLINE", 0.05)
            assert check(server.url, "redis").status == "down"
        wait_until(lambda: not connections_to(server.port))
        server.thaw()
        assert check(server.url).status == "up"
        assert connections_to(server.port) == []


def test_sqlite_is_read_and_never_created(tmp_path):
    path = tmp_path / "a b.sqlite3"
    url = f"sqlite:///{tmp_path}/a%20b.sqlite3"
    assert posture(url) == ("down", None)
    assert not path.exists()
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("CREATE TABLE t (x)")
    assert posture(url) == ("up", None)
    path.write_text("not a database" * 100)
    assert check(url).error == "file is not a database"


def test_a_folder_is_written_to_and_left_as_it_was(tmp_path):
    assert posture(f"filesystem://{tmp_path}") == ("up", None)
    assert list(tmp_path.iterdir()) == []
    assert posture(f"filesystem://{tmp_path}/missing") == ("down", None)


@pytest.mark.parametrize(
    ("name", "path", "error"),
    [
        ("upstream_erp", "204", None),
        ("upstream_erp", "302", None),
        ("upstream_erp", "403", "HTTP 403"),
        ("upstream_erp", "503", "HTTP 503"),
        ("files", "403/s3", None),
        ("s3", "403", None),
        ("s3", "404/s3", "HTTP 404"),
    ],
)
def test_an_http_status_decides(name, path, error):
    with upstream() as address:
        result = check(f"http://{address}/{path}", name)
    assert (result.status, result.error) == ("down" if error else "up", error)


def test_https_needs_a_trusted_certificate(certificate, monkeypatch):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate)
    with upstream(tls) as address:
        assert "CERTIFICATE_VERIFY_FAILED" in check(f"https://{address}/200").error
        monkeypatch.setattr(http_driver, "trust", lambda: ssl.create_default_context(cafile=certificate))
        assert posture(f"https://{address}/200") == ("up", True)


def test_postgres_reports_the_encryption_that_was_really_agreed(certificate):
    server = Postgres(ssl="on", ssl_cert_file="../loopback.pem", ssl_key_file="../loopback.pem")
    key = Path(shutil.copy(certificate, server.folder))
    key.chmod(0o600)
    shutil.chown(key, server.folder.stat().st_uid)
    with server:
        wait_until(lambda: posture(server.url) == ("up", True))
        wait_until(lambda: posture(f"{server.url}?sslmode=disable") == ("up", False))


def test_rediss_needs_a_trusted_certificate(certificate, tmp_path):
    port = free_port()
    options = f"--bind 127.0.0.1 --port 0 --tls-port {port} --tls-auth-clients no".split()
    files = ["--tls-cert-file", certificate, "--tls-key-file", certificate]
    with closing(Process(["redis-server", *options, *files], tmp_path / "log", cwd=tmp_path)) as server:
        url = f"rediss://127.0.0.1:{port}"
        server.wait_until(lambda: posture(f"{url}?ssl_ca_certs={certificate}") == ("up", True))
        assert posture(f"{url}?ssl_cert_reqs=CERT_NONE") == ("up", True)
        assert "CERTIFICATE_VERIFY_FAILED" in check(url).error
