"""nginx on loopback, with the `server` block that the manual gives."""

import os
import re
import shutil
import socket
from pathlib import Path

from tests.support.certificates import self_signed
from tests.support.processes import Process
from tests.support.servers import Server

MANUAL = Path(__file__).parents[2] / "docs" / "deployment.md"


class TlsProxy(Server):
    """Serves what is on `target_port` at `url`, or only what is below `path` there."""

    def __init__(self, target_port, path=""):
        super().__init__()
        self.url = f"https://127.0.0.1:{self.port}"
        certificate = self_signed(self.folder)
        block = re.search("```nginx\n(.*?)```", MANUAL.read_text(), re.S)[1]
        for theirs, ours in {
            "listen 443": f"listen 127.0.0.1:{self.port}",
            "/etc/ssl/agenda/fullchain.pem": certificate,
            "/etc/ssl/agenda/privkey.pem": certificate,
            "127.0.0.1:8000": f"127.0.0.1:{target_port}",
            "location / ": f"location {path}/ ",
        }.items():
            assert theirs in block, f"{MANUAL} no longer has {theirs!r}"
            block = block.replace(theirs, str(ours))
        buffers = "".join(
            f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        )
        (self.folder / "nginx.conf").write_text(
            "daemon off; master_process off; pid nginx.pid; error_log stderr; events {}\n"
            f"http {{ access_log off; {buffers}\n{block}}}\n"
        )

    def answers(self):
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", self.port)) == 0

    def _launch(self):
        program = shutil.which("nginx", path=os.pathsep.join([os.environ["PATH"], "/usr/sbin"]))
        assert program, "nginx is not installed. On Debian: apt-get install nginx"
        command = [program, "-p", self.folder, "-c", "nginx.conf", "-e", "stderr"]
        return Process(command, self.folder / "log", cwd=self.folder)
