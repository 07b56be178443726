"""HTTP jobs, against real servers on loopback."""

import asyncio
import gzip
import json
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from orchestration.reason_wording import in_words
from orchestration.running import request as requests
from orchestration.running.output import Output
from orchestration.running.run import Run
from orchestration.running.scope import RunScope
from tests.support.ports import free_port

SECRET = "t0p-s3cret"


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append(self)
        status, headers, body = self.server.answers.pop(0) if self.server.answers else (200, {}, b"done")
        if status:
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PUT = answer

    def log_message(self, *_):
        pass


@pytest.fixture
def serve():
    """Starts a server that gives these answers in turn, then 200. With no status it sends only the body."""
    servers = []

    def start(*answers, tls=None):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.answers, server.seen = list(answers), []
        server.url = f"http{'s' * bool(tls)}://127.0.0.1:{server.server_port}"
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def call(url, **options):
    """Gives the status, the reason in words and the output."""
    fields = dict.fromkeys(Run._fields) | {"masked": (), "target": url, "options_json": json.dumps(options)}
    scope = RunScope(Run(**fields), "a", "", "", Output(10_000), lambda names: dict.fromkeys(names, SECRET))
    outcome = asyncio.run(requests.run_request(scope))
    report = scope.output.take(last=True)
    text = "".join(chunk.text for chunk in report.chunks) if report else ""
    return outcome.status, in_words(outcome.reason, outcome.values), text


@pytest.fixture(autouse=True)
def _in_english(settings):
    settings.LANGUAGE_CODE = "en"


@pytest.mark.parametrize(
    ("status", "success", "outcome"),
    [(204, None, "SUCCESS"), (503, None, "FAIL"), (302, [302], "SUCCESS"), (200, [201], "FAIL")],
)
def test_the_status_decides(serve, status, success, outcome):
    server = serve((status, {"Location": "/elsewhere"}, b""))
    assert call(server.url, **({"success": success} if success else {}))[0] == outcome
    assert len(server.seen) == 1


@pytest.mark.parametrize(
    "headers",
    [
        {"Content-Encoding": "gzip"},
        {"Content-Length": "1000"},
        {"Content-Type": "text/plain; charset=nonsense"},
        {"Content-Type": "text/plain; charset=hex"},
        {"Content-Type": "text/plain; charset=utf-16"},
        {"Content-Encoding": "br"},
        {"X-Long": "x" * 20_000},
    ],
    ids=lambda headers: str(headers)[:50],
)
def test_the_answers_bytes_do_not(serve, headers):
    assert call(serve((200, headers, b"\xff\x00 not what was said\r\n")).url)[0] == "SUCCESS"


@pytest.mark.parametrize(
    ("answer", "outcome", "shown"),
    [
        (b"HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nlonger than was said", "SUCCESS", "200 OK\nlon"),
        (b"HTTP/1.0 200 OK\r\nContent-Length: 3\r\n\r\nlonger than was said", "SUCCESS", "200 OK\nlon"),
        (b"HTTP/1.1 204 No Content\r\nContent-Length: 2\r\n\r\nok", "SUCCESS", "204 No Content"),
        (b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nno chunks", "SUCCESS", "could not be read"),
        (b"HTTP/1.1 103 Hints\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\nab", "SUCCESS", "200 OK\na"),
        (b"HTTP/1.1 500 Broken\r\nContent-Length: 1\r\n\r\nab", "FAIL", "500 Broken\na"),
        (b"SSH-2.0-OpenSSH\r\nmore\r\n", "FAIL", "SSH-2.0-OpenSSH"),
    ],
)
def test_nor_does_a_faulty_body_that_arrives_together_with_the_status(serve, answer, outcome, shown):
    status, reason, output = call(serve((None, {}, answer)).url)
    assert (status, shown in reason + output) == (outcome, True), reason + output


def test_the_answer_is_shown_in_its_own_encoding_and_unpacked(serve):
    headers = {"Content-Type": "text/plain; charset=iso-8859-1", "Content-Encoding": "gzip"}
    server = serve((200, headers, gzip.compress("ação".encode("latin-1"))))
    assert call(server.url)[2] == "HTTP/1.0 200 OK\nação"


@pytest.mark.parametrize(
    ("body", "headers", "sent", "content_type"),
    [
        ({"é": 1}, {}, '{"é":1}', "application/json"),
        ("olá", {}, "olá", "text/plain; charset=utf-8"),
        ("<a/>", {"content-type": "text/xml"}, "<a/>", "text/xml"),
    ],
)
def test_a_body_has_a_content_type(serve, body, headers, sent, content_type):
    server = serve()
    call(server.url, method="POST", body=body, headers=headers)
    [seen] = server.seen
    assert (seen.body.decode(), seen.headers.get_all("Content-Type")) == (sent, [content_type])


def test_the_url_and_its_credentials_are_sent_as_written(serve):
    server = serve()
    call(server.url.replace("//", "//ana:p%40ss@") + "/ação/a%2Fb?sig=a%3Ab%2B&c=d+e#fragment")
    [seen] = server.seen
    assert seen.path == "/a%C3%A7%C3%A3o/a%2Fb?sig=a%3Ab%2B&c=d+e"
    assert seen.headers["Authorization"] == "Basic YW5hOnBAc3M="


@pytest.mark.parametrize("status", [301, 302])
@pytest.mark.parametrize("method", ["POST", "PUT"])
def test_a_redirect_that_may_drop_the_method_fails_and_names_the_location(serve, status, method):
    server = serve((status, {"Location": "/moved"}, b""))
    outcome, reason, _ = call(server.url, method=method, body={"n": 1})
    assert (outcome, len(server.seen)) == ("FAIL", 1)
    assert f"{server.url}/moved" in reason


@pytest.mark.parametrize(
    ("status", "followed_as"), [(303, ("GET", b"")), (307, ("POST", b"x")), (308, ("POST", b"x"))]
)
def test_other_redirects_are_followed_and_headers_stay_with_their_host(serve, status, followed_as):
    other = serve()
    server = serve(
        (307, {"Location": "/second", "Set-Cookie": "a=b"}, b""), (status, {"Location": other.url}, b"")
    )
    headers = {"X-Key": {"secret": {"name": "TOKEN", "prefix": "Bearer "}}}
    outcome, _, output = call(server.url, method="POST", body="x", headers=headers)
    assert [seen.headers["X-Key"] for seen in (*server.seen, *other.seen)] == [f"Bearer {SECRET}"] * 2 + [
        None
    ]
    assert server.seen[1].headers["Cookie"] == "a=b"
    assert (outcome, (other.seen[0].command, other.seen[0].body)) == ("SUCCESS", followed_as)
    assert [line.split()[1] for line in output.splitlines()[:-1]] == [
        *("307", f"{server.url}/second", str(status), other.url, "200")
    ]


def test_a_loop_of_redirects_ends(serve):
    outcome, reason, _ = call(serve(*[(302, {"Location": "/"}, b"")] * 30).url)
    assert (outcome, "more than 20 times" in reason) == ("FAIL", True)


@pytest.mark.parametrize("method", ["GET", "PUT"])
def test_a_request_whose_answer_was_lost_is_not_sent_again(serve, method):
    server = serve((None, {}, b""))
    assert (call(server.url, method=method)[0], len(server.seen)) == ("FAIL", 1)


def test_a_server_that_is_not_there_is_a_failure():
    assert call(f"http://127.0.0.1:{free_port()}/")[1].startswith("The request failed")


def test_the_proxy_of_the_environment_is_used_except_where_it_is_ruled_out(serve, monkeypatch):
    proxy, server = serve(), serve()
    monkeypatch.setattr(requests, "_PROXIES", {"http": proxy.url})
    call(server.url + "/one")
    monkeypatch.setattr(requests, "_PROXIES", {"http": proxy.url, "no": "127.0.0.1"})
    call(server.url + "/two")
    assert [[seen.path for seen in one.seen] for one in (proxy, server)] == [[server.url + "/one"], ["/two"]]


def test_a_certificate_must_be_trusted_by_the_system_or_by_the_job(serve, tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    make = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=erp"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*make.split(), *names], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    url = serve(tls=tls).url

    assert "CERTIFICATE_VERIFY_FAILED" in call(url)[1]
    assert [call(url, verify=verify)[0] for verify in (str(certificate), False)] == ["SUCCESS"] * 2
    assert "cannot read the certificates in /no/such.pem" in call(url, verify="/no/such.pem")[1]
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    monkeypatch.setattr(requests, "usual_trust", requests.trusting)
    assert call(url)[0] == "SUCCESS"
