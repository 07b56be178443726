"""The probes whose drivers are extras, with no server of their kind. test_real_servers.py has those."""

import os
import socket
import struct
import sys
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from health import probes
from health.dependencies import check_url, probe_for_url
from health.drivers.s3 import _aws_endpoint
from scheduler_project.config import ConfigError, load_config
from scheduler_project.monitoring.dependencies import added_probes
from tests.health.test_dependencies import check, connections_to, posture
from tests.operations.rig import Upstream
from tests.support.waiting import wait_until

pytestmark = pytest.mark.usefixtures("patient")

# Each with the place of host:port, and whether it asks for TLS.
URLS = {
    "mongodb://ana:hunter2@{}/erp": False,
    "mongodb://ana:hunter2@{}/?tls=true": True,
    "mysql://ana:hunter2@{}/erp?charset=utf8mb4": False,
    "mariadb://ana:hunter2@{}/erp?ssl-mode=required": True,
    "oracle://ana:hunter2@{}/erp": False,
    "oracle://ana:hunter2@{}/?sid=erp&protocol=tcps": True,
    "sqlserver://ana:hunter2@{}/erp": False,
    "mssql://ana:hunter2@{}?database=erp&encrypt=true": True,
    "s3://ana:hunter2@files?endpoint=http://{}": False,
    "s3://files/in?endpoint=https://{}": True,
    "seaweedfs://{}": False,
    "seaweedfs://{}?tls=true": True,
}


@pytest.mark.parametrize(
    "url",
    [
        "mongodb://ana:hunter2@db:port",
        "mongodb://ana:p@hunter2@db",
        "mongodb://db/?hunter2=1",
        "mongodb://db/?tlsCAFile=/no/hunter2",
        "mongodb://db/?authMechanism=MONGODB-AWS",
        "mongodb://db/?authMechanism=MONGODB-OIDC&authMechanismProperties=ENVIRONMENT:k8s",
        "mongodb://db/?srvMaxHosts=1;authMechanism=MONGODB-AWS",
        "mongodb://db/?appname=a#hunter2",
        "mongodb+srv://ana:hunter2@db.example:27017",
        "mysql://ana:12/hunter2@db",
        "mysql://ana:12?hunter2@db",
        "mysql://db?ssl-mode=hunter2",
        "mysql://ana:hunter2@db?useSSL=true",
        "oracle://ana:hunter2@db",
        "oracle://db/erp",
        "oracle://ana:hunter2@db/erp)(sid=x",
        "sqlserver://db;user=ana;password=hunter2",
        "sqlserver://ana:hunter2@db?encrypt=strict",
        "sqlserver://ana:hunter2@db?encrypt=true&TrustServerCertificate=false",
        "s3://hunter2@files",
        "s3://ana:hunter2@minio:9000/files",
        "s3://ana:hunter2@files?endpoint=minio:9000",
        "s3://files?region=a.example/hunter2",
        "seaweedfs://",
    ],
)
def test_an_unusable_url_is_refused_without_being_quoted(url):
    with pytest.raises(ValueError, match="URL") as refusal:
        check_url(url)
    assert "hunter2" not in str(refusal.value)


@settings(derandomize=True, deadline=None, database=None, max_examples=500)
@given(
    start=st.sampled_from(
        [
            *("mongodb://", "mongodb+srv://", "mysql://", "oracle://a:b@", "oracle://a:b@c/"),
            *("sqlserver://a:b@", "s3://", "s3://files?endpoint=http://", "seaweedfs://"),
        ]
    ),
    rest=st.lists(st.sampled_from([*"a1:@/?#[]%=&;,. é", "hunter2", "%ff", "%00", "xn--"])).map("".join),
)
def test_any_url_is_taken_or_refused_in_our_own_words(start, rest):
    refusal = "URL"
    try:
        check_url(start + rest)
    except ValueError as error:
        refusal = str(error)
    assert "URL" in refusal
    assert "hunter2" not in refusal


@pytest.mark.parametrize(
    ("url", "tls"),
    [
        ("mongodb://a:1,b:2/?replicaSet=erp", False),
        ("mongodb://db/?ssl=true", True),
        ("mongodb+srv://db.example/?srvMaxHosts=2", True),
        ("mongodb+srv://db.example/?tls=false", False),
        ("s3://ana:hunter2@files?region=sa-east-1", True),
    ],
)
def test_a_url_is_read_without_looking_up_its_host(url, tls):
    assert probe_for_url("dependency", url).tls is tls


def test_without_an_endpoint_a_bucket_is_in_aws():
    assert _aws_endpoint("sa-east-1") == "https://s3.sa-east-1.amazonaws.com"
    assert _aws_endpoint("cn-north-1") == "https://s3.cn-north-1.amazonaws.com.cn"


@pytest.mark.parametrize(
    ("extra", "package"),
    {
        "mongodb": "pymongo",
        "mysql": "pymysql",
        "oracle": "oracledb",
        "sqlserver": "pymssql",
        "s3": "botocore",
    }.items(),
)
def test_a_missing_driver_is_named(extra, package, monkeypatch):
    for module in [
        name for name in sys.modules if name.startswith((f"{package}.", f"health.drivers.{extra}"))
    ]:
        monkeypatch.delitem(sys.modules, module)
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ValueError, match=rf"extra \[{extra}\].*pip install {package}$"):
        check_url(f"{extra}://ana:hunter2@db/erp")


@pytest.mark.parametrize(("url", "tls"), URLS.items())
def test_a_dependency_that_is_down_says_why_and_has_its_posture(url, tls, refusing_port, monkeypatch):
    monkeypatch.setattr(probes, "DEFAULT_DEADLINE", 1)  # MongoDB's driver tries for most of it.
    probe = probe_for_url("dependency", url.format(f"127.0.0.1:{refusing_port}"))
    with pytest.raises(Exception, match=r"refused|Connect call failed") as failure:
        probe.run()
    assert "hunter2" not in str(failure.value)
    assert probe.tls is tls


@pytest.mark.parametrize("url", URLS)
def test_a_probe_of_a_silent_server_gives_up_its_thread_and_its_connection(url, silent_port, hasty):
    before = set(threading.enumerate())
    assert check(url.format(f"127.0.0.1:{silent_port}")).status == "down"
    wait_until(lambda: set(threading.enumerate()) <= before)
    wait_until(lambda: not connections_to(silent_port))


@contextmanager
def answering(converse):
    """A server on loopback that hands each connection to `converse`."""

    def serve():
        with suppress(OSError):
            while True:
                with listener.accept()[0] as connection:
                    converse(connection)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        try:
            yield f"127.0.0.1:{listener.getsockname()[1]}"
        finally:
            listener.shutdown(socket.SHUT_RDWR)


class SqlServerStandIn:
    """Enough of the TDS protocol for a login without TLS, and for statements that return nothing."""

    def __init__(self, refusal="", freezes_at=""):
        self.received, self._refusal, self._freezes_at = b"", refusal, freezes_at.encode("utf-16-le")

    def __call__(self, connection):
        while header := connection.recv(8, socket.MSG_WAITALL):
            kind, _, length = struct.unpack_from(">BBH", header)
            self.received += connection.recv(length - 8, socket.MSG_WAITALL)
            if self._freezes_at and self._freezes_at in self.received:
                continue
            answer = self._answer(kind)
            connection.sendall(struct.pack(">BBHHBB", 4, 1, len(answer) + 8, 0, 1, 0) + answer)

    def _answer(self, kind):
        def token(number, body):
            return struct.pack("<BH", number, len(body)) + body

        def done(status):
            return struct.pack("<BHHQ", 0xFD, status, 0, 0)

        prelogin, login, attention = 0x12, 0x10, 0x06
        if kind == prelogin:  # One option, which says that it has no encryption.
            return struct.pack(">BHHBB", 1, 6, 1, 0xFF, 2)
        if kind == login and self._refusal:
            message = struct.pack("<IBBH", 18456, 1, 14, len(self._refusal)) + self._refusal.encode(
                "utf-16-le"
            )
            return token(0xAA, message + bytes(6)) + done(0x02)
        if kind == login:  # TDS 7.4, from a server of version 16.
            return token(0xAD, bytes([1, 0x74, 0, 0, 4, 0, 16, 0, 0, 0])) + done(0)
        return done(0x20 if kind == attention else 0)


def test_sql_server_is_logged_in_to_and_queried():
    server = SqlServerStandIn()
    with answering(server) as address:
        assert posture(f"sqlserver://an%C3%A1:hunter2@{address}/erp") == ("up", False)
    for text in ("aná", "erp", "SELECT 1"):
        assert text.encode("utf-16-le") in server.received


def test_sql_server_that_refuses_the_login_is_quoted_as_text():
    with answering(SqlServerStandIn("Login failed for user 'ana'.")) as address:
        assert check(f"sqlserver://ana:hunter2@{address}/erp").error.startswith(
            "Login failed for user 'ana'."
        )


def test_sql_server_that_freezes_after_the_login_is_given_up(hasty):
    with answering(SqlServerStandIn(freezes_at="SELECT 1")) as address:
        with pytest.raises(ConnectionError, match="timed out"):
            probe_for_url("dependency", f"sqlserver://ana:hunter2@{address}").run()
        assert connections_to(int(address.partition(":")[2])) == []


def test_sql_server_gets_no_login_without_the_tls_that_the_url_asks_for():
    server = SqlServerStandIn()
    with answering(server) as address:
        assert posture(f"sqlserver://ana:hunter2@{address}/erp?encrypt=true") == ("down", True)
    assert "ana".encode("utf-16-le") not in server.received


def test_oracles_listener_is_asked_for_the_service_and_its_refusal_is_shown():
    received = []

    def refuse(connection):
        received.append(connection.recv(4096))
        while b"(DESCRIPTION=" not in received[-1]:  # A long descriptor has a packet of its own.
            received.append(connection.recv(4096) or b"(DESCRIPTION=")
        reason = b"(DESCRIPTION=(ERR=12514))"
        connection.sendall(struct.pack(">HHBBHBBH", len(reason) + 12, 0, 4, 0, 0, 0, 0, len(reason)) + reason)
        connection.recv(1)

    with answering(refuse) as address:
        result = check(f"oracle://ana:hunter2@{address}/erp.example")
    assert b"(SERVICE_NAME=erp.example)" in received[-1]
    assert 'Service "erp.example" is not registered' in result.error


def test_s3_takes_credentials_from_its_url_alone(monkeypatch, tmp_path):
    with Upstream() as metadata, Upstream() as storage:
        # Were it to ask a metadata service, it would be this one.
        monkeypatch.setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", metadata.url)
        monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", metadata.url)
        monkeypatch.setenv("AWS_DEFAULTS_MODE", "auto")
        check(f"s3://files?endpoint={storage.url}")
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "the-servers")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "own")
        check(f"s3://files?endpoint={storage.url}")
        signed = check(f"s3://ana:hunter2@files?endpoint={storage.url}&region=sa-east-1")
    *unsigned, signature = (headers["Authorization"] for headers in storage.requests)
    assert (metadata.requests, unsigned) == ([], [None, None])
    assert "Credential=ana/" in signature
    assert "/sa-east-1/s3/" in signature
    assert signed.error == "the answer is not S3's"


def test_a_bucket_in_another_region_says_which():
    class Moved(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response_only(301)
            self.send_header("x-amz-bucket-region", "sa-east-1")
            self.end_headers()
            self.wfile.write(
                b"<Error><Code>PermanentRedirect</Code><AWSAccessKeyId>ana</AWSAccessKeyId></Error>"
            )

    with ThreadingHTTPServer(("127.0.0.1", 0), Moved) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        result = check(f"s3://ana:hunter2@files?endpoint=http://127.0.0.1:{server.server_port}")
    assert result.error == "HTTP 301 PermanentRedirect; the bucket is in the region sa-east-1"


def test_the_settings_take_every_kind_and_a_wrong_probe_is_a_wrong_setting(tmp_path):
    def probes_of(*urls):
        named = {f"AGENDA_PROBE_P{number}": url for number, url in enumerate(urls)}
        config = load_config({"AGENDA_HOME": str(tmp_path), "AGENDA_CONFIG": os.devnull, **named})
        assert "hunter2" in config.secrets
        return [probe for probe in added_probes(config, taken=set())() if probe.name in config.probes]

    urls = [*(url.format("127.0.0.1:1") for url in URLS), "mongodb://a:1,b:2/erp", "mongodb+srv://db.example"]
    assert len(probes_of(*urls)) == len(urls)
    with pytest.raises(ConfigError, match="The probe p0 is wrong: an Oracle URL is"):
        probes_of("oracle://ana:hunter2@db")
