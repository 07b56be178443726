"""Private MariaDB, MongoDB and SeaweedFS servers on loopback, for the slow tests."""

import json
import os
import shutil
import subprocess
from urllib.parse import quote

import httpx
import pymongo
import pymysql

from tests.support.ports import free_port
from tests.support.processes import Process
from tests.support.servers import Server, unprivileged_account

PASSWORD = "hunter2/@ç"
LOGIN = f"ana:{quote(PASSWORD, safe='')}"


def _program(name):
    program = shutil.which(name, path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
    assert program, (
        f"{name} is not on the PATH. Debian has mariadb-server, and conda-forge has mongodb and seaweedfs."
    )
    return program


class MariaDB(Server):
    """Has the database `erp`. With a `certificate`, it offers TLS."""

    def __init__(self, certificate=None):
        super().__init__()
        self.url = f"mysql://{LOGIN}@127.0.0.1:{self.port}/erp"
        self._account = unprivileged_account(self.folder)
        self._tls = ["--skip-ssl"]
        if certificate:
            copy = shutil.copy(certificate, self.folder)
            self._tls = [f"--ssl-cert={copy}", f"--ssl-key={copy}"]

    def answers(self):
        try:
            pymysql.connect(host="127.0.0.1", port=self.port, user="ana", password=PASSWORD.encode()).close()
        except pymysql.Error:
            return False
        return True

    def _launch(self):
        own = ["--no-defaults", f"--datadir={self.folder}/data", "--innodb-log-file-size=8M"]
        if not (self.folder / "data").exists():
            install = [_program("mariadb-install-db"), *own, "--skip-test-db", "--skip-name-resolve"]
            subprocess.run(install, check=True, capture_output=True, cwd=self.folder, **self._account)
        (self.folder / "init.sql").write_text(
            "SET NAMES utf8mb4;\nCREATE DATABASE IF NOT EXISTS erp;\n"
            f"GRANT SELECT ON erp.* TO ana IDENTIFIED BY '{PASSWORD}';\n"
        )
        listening = ["--bind-address=127.0.0.1", f"--port={self.port}", f"--socket={self.folder}/socket"]
        command = [_program("mariadbd"), *own, *listening, *self._tls, f"--init-file={self.folder}/init.sql"]
        return Process(
            [*command, "--skip-name-resolve"], self.folder / "log", cwd=self.folder, **self._account
        )


class MongoDB(Server):
    """Further arguments are mongod's."""

    def __init__(self, *arguments):
        super().__init__()
        self.url = f"mongodb://{LOGIN}@127.0.0.1:{self.port}/erp?authSource=admin"
        self._arguments = arguments

    def client(self):
        return pymongo.MongoClient("127.0.0.1", self.port, directConnection=True, timeoutMS=30_000)

    def answers(self):
        with self.client() as client:
            try:
                return client.admin.command("ping")
            except pymongo.errors.PyMongoError:
                return False

    def _launch(self):
        listening = ["--bind_ip", "127.0.0.1", "--port", self.port, "--nounixsocket"]
        command = [_program("mongod"), "--dbpath", self.folder, *listening, *self._arguments]
        return Process(command, self.folder / "log", cwd=self.folder)


class SeaweedFS(Server):
    """A master, a volume server, a filer and an S3 gateway in one process. Only `ana` may use S3."""

    start_timeout = 180

    def __init__(self):
        super().__init__()
        self.ports = {"master": self.port, "volume": free_port(), "filer": free_port(), "s3": free_port()}
        self.s3_endpoint = f"http://127.0.0.1:{self.ports['s3']}"

    def write(self, path):
        address = f"http://127.0.0.1:{self.ports['filer']}{path}"
        httpx.put(address, content=b"x", timeout=60, trust_env=False).raise_for_status()

    def answers(self):
        try:
            return httpx.get(self.s3_endpoint, timeout=30, trust_env=False)
        except httpx.TransportError:
            return False

    def _launch(self):
        ana = {
            "name": "ana",
            "credentials": [{"accessKey": "ana", "secretKey": PASSWORD}],
            "actions": ["Admin"],
        }
        (self.folder / "s3.json").write_text(json.dumps({"identities": [ana]}))
        command = [_program("weed"), "server", f"-dir={self.folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]
        command += ["-master.telemetry=false", "-master.volumeSizeLimitMB=8", "-volume.minFreeSpace=1MiB"]
        command += ["-filer", "-s3", "-s3.config=s3.json", "-s3.port.iceberg=0"]
        command += [f"-{part}.localSocket={self.folder}/{part}.sock" for part in ("filer", "s3")]
        for part, port in self.ports.items():
            command += [f"-{part}.port={port}", f"-{part}.port.grpc={free_port()}"]
        return Process(command, self.folder / "log", cwd=self.folder, env={"HOME": str(self.folder)})
