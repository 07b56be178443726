"""The probes of MySQL, MongoDB, S3 and SeaweedFS, each on a real server."""

import threading

import pytest

from health import probes
from health.dependencies import probe_for_url
from tests.health.servers import LOGIN, PASSWORD, MariaDB, MongoDB, SeaweedFS
from tests.health.test_dependencies import check, connections_to, posture
from tests.operations.rig import both_ports, metrics, wait_for_checks
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("patient")]


@pytest.fixture(scope="module")
def mariadb():
    with MariaDB() as server:
        yield server


@pytest.fixture(scope="module")
def mongodb():
    with MongoDB("--auth") as server, server.client() as client:
        client.admin.command("createUser", "ana", pwd=PASSWORD, roles=["read"])
        client.close()
        yield server


@pytest.fixture(scope="module")
def seaweedfs():
    with SeaweedFS() as server:
        server.write("/buckets/files/in/a b.txt")
        server.url = f"seaweedfs://127.0.0.1:{server.port}"
        yield server


@pytest.fixture
def s3(seaweedfs):
    return f"s3://{LOGIN}@files?endpoint={seaweedfs.s3_endpoint}"


def error_of(url, monkeypatch):
    """For MongoDB, whose driver tries for most of the deadline before it says what is wrong."""
    with monkeypatch.context() as briefly:
        briefly.setattr(probes, "DEFAULT_DEADLINE", 4)
        probe = probe_for_url("dependency", url)
    with pytest.raises(ConnectionError) as failure:
        probe.run()
    return str(failure.value)


def test_mysql_needs_its_password_its_database_and_the_tls_that_is_asked_for(mariadb):
    assert posture(mariadb.url) == ("up", False)
    assert "Access denied for user" in check(mariadb.url.replace("hunter2", "wrong")).error
    assert "to database 'missing'" in check(mariadb.url.replace("/erp", "/missing")).error
    assert "SSL is required" in check(f"{mariadb.url}?ssl-mode=REQUIRED").error


def test_mysql_reports_the_encryption_that_was_agreed_and_verifies_when_asked(certificate):
    with MariaDB(certificate) as server:
        assert posture(server.url) == posture(f"{server.url}?ssl-mode=REQUIRED") == ("up", True)
        assert posture(f"{server.url}?ssl-mode=DISABLED") == ("up", False)
        assert "CERTIFICATE_VERIFY_FAILED" in check(f"{server.url}?ssl-mode=VERIFY_CA").error
        trusting = f"{server.url}?ssl-ca={certificate}"
        assert posture(f"{trusting}&ssl-mode=VERIFY_IDENTITY") == ("up", True)
        by_another_name = trusting.replace("127.0.0.1", "localhost")
        assert posture(by_another_name) == ("up", True)
        assert "mismatch" in check(f"{by_another_name}&ssl-mode=VERIFY_IDENTITY").error


def test_mongodb_needs_its_password(mongodb):
    assert posture(mongodb.url) == ("up", False)
    assert "Authentication failed" in check(mongodb.url.replace("hunter2", "wrong")).error


def test_a_replica_set_needs_a_primary_and_a_trusted_certificate(certificate, refusing_port, monkeypatch):
    tls = ["--tlsMode", "allowTLS", "--tlsCertificateKeyFile", certificate, "--tlsCAFile", certificate]
    with MongoDB("--replSet", "erp", *tls, "--tlsAllowConnectionsWithoutCertificates") as server:
        url = f"mongodb://127.0.0.1:{refusing_port},127.0.0.1:{server.port}/?replicaSet=erp"
        assert "Primary" in error_of(url, monkeypatch)
        with server.client() as client:
            members = [{"_id": 0, "host": f"127.0.0.1:{server.port}"}]
            client.admin.command("replSetInitiate", {"_id": "erp", "members": members})
        wait_until(lambda: posture(url) == ("up", False))
        assert posture(f"{url}&tlsCAFile={certificate}") == ("up", True)
        assert "CERTIFICATE_VERIFY_FAILED" in error_of(f"{url}&tls=true", monkeypatch)


def test_s3_needs_its_secret_and_its_bucket(s3):
    assert posture(s3) == posture(s3.replace("files", "files/in/a%20b")) == ("up", False)
    assert check(s3.replace("hunter2", "wrong")).error == "HTTP 403 SignatureDoesNotMatch"
    assert check(s3.replace(f"{LOGIN}@", "")).error == "HTTP 403 AccessDenied"
    assert check(s3.replace("files", "missing")).error == "HTTP 404 NoSuchBucket"


@pytest.mark.parametrize("part", ["master", "volume", "filer", "s3"])
def test_each_part_of_seaweedfs_is_asked(seaweedfs, part):
    assert posture(f"seaweedfs://127.0.0.1:{seaweedfs.ports[part]}") == ("up", False)


@pytest.mark.parametrize("kind", ["mariadb", "mongodb", "seaweedfs"])
def test_a_frozen_server_is_down_costs_nothing_for_long_and_is_up_again(kind, request, monkeypatch):
    server = request.getfixturevalue(kind)
    before = set(threading.enumerate())
    server.freeze()
    try:
        with monkeypatch.context() as briefly:
            briefly.setattr(probes, "DEFAULT_DEADLINE", 0.2)
            assert check(server.url).status == "down"
        wait_until(lambda: set(threading.enumerate()) <= before and not connections_to(server.port))
    finally:
        server.thaw()
    assert check(server.url).status == "up"
    wait_until(lambda: set(threading.enumerate()) <= before and not connections_to(server.port))


def test_a_site_probes_them_for_itself_and_for_a_company(make_site, mariadb, mongodb, seaweedfs, s3):
    urls = {"erp": mariadb.url, "documents": mongodb.url, "files": s3, "weed": seaweedfs.url}
    site = make_site(MULTI_TENANT_ENABLED="true")
    site.write("config.ini", "[probes]\n" + "".join(f"{name} = {url}\n" for name, url in urls.items()))
    for name, url in urls.items():
        site.cli("secrets", "set", name, "--connection", input=url)
    site.up()
    up = dict.fromkeys([*urls, "tenant_manager"], "up")
    for port in both_ports(site):
        wait_for_checks(site, "/readyz", port, **up, sqlite="n/a", filesystem="n/a")
        assert metrics(site, port)['selfprobe_result{dep="documents"}'] == 1

    mariadb.stop()
    try:
        own = up | {"erp": "down", "sqlite": "up", "filesystem": "up", "executor": "up"}
        for port in both_ports(site):
            answer = wait_for_checks(site, "/readyz/tenant/default", port, **own)
            assert (answer.status_code, "hunter2" in answer.text) == (503, False)
    finally:
        mariadb.start()
    assert "hunter2" not in site.logs()
