"""Reads a running site as its operators' tools do."""

import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import httpx

from tests.support.ports import free_port
from tests.support.waiting import wait_until

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
WITH_JOBS = {"PYTHONPATH": ROOT, "AGENDA_JOB_MODULES": "tests.operations.jobs", "AGENDA_STOP_GRACE": 1}
DRAINING = {"draining": {"status": "down", "reason": "graceful drain in progress"}}


def both_ports(site):
    return site.port, site.health_port


def post(site, token, path, **headers):
    headers["Authorization"] = f"Bearer {token}"
    return httpx.post(f"{site.url}/api/v1{path}", headers=headers, timeout=60, trust_env=False, verify=False)


def holding(name, **keys):
    """A job that runs until the site's folder has a file of its name."""
    return {"name": name, "python": "hold", "params": {"until": name}, **keys}


def metrics(site, port=None):
    """Each series, spelt as on the wire, and its value. By default the worker's."""
    lines = site.get("/metrics", port or site.health_port).text.splitlines()
    return {line.rpartition(" ")[0]: float(line.rpartition(" ")[2]) for line in lines if line[0] != "#"}


def wait_for_metrics(site, expected, port=None):
    def seen():
        found = metrics(site, port)
        return {series: found.get(series) for series in expected}

    wait_until(lambda: seen() == expected, message=seen, interval=0.2)


def wait_for_checks(site, path, port, **expected):
    """The answer, once the checks of these names have these statuses. A busy machine may miss a deadline."""

    def answer():
        response = site.get(path, port)
        statuses = {name: check["status"] for name, check in response.json()["checks"].items()}
        return response if statuses == expected else None

    return wait_until(answer, message=lambda: site.get(path, port).text, interval=0.2)


def series_in(expression):
    """The selectors of a PromQL expression."""
    return re.findall(r"\b(?:(?:agenda|readyz|selfprobe|process)_\w+|up\b)(?:\{[^}]*\})?", expression)


class Upstream:
    """An HTTP server on loopback. Its port refuses connections until it is entered."""

    def __init__(self):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.requests = []

    def __enter__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), _Handler)
        self._server.requests = self.requests
        Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._server.shutdown()
        self._server.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.headers)
        self.send_response(200)
        self.end_headers()

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass
