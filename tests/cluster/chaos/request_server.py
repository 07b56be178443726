"""The loopback server that HTTP jobs call, and that writes their evidence for them.

An open connection proves nothing: its client may be frozen, or have hung up a moment ago. So a request is
held for a few ticks and then redirected. A client that follows was alive after every line written until then.
"""

import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from urllib.parse import parse_qsl, urlencode, urlsplit

from tests.cluster.evidence import NO_SLOT, TICK

# A job follows 20 redirects, so a request can last 16 s.
_TICKS_PER_REDIRECT = 4


class RequestServer(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, evidence):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.evidence, self.numbers = evidence, count(1)

    def aim(self, job):
        """The job, with this server's address in front of its path if it is a request."""
        if "http" not in job:
            return job
        return job | {"http": {"url": f"http://127.0.0.1:{self.server_port}{job['http']['url']}"}}

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        evidence = self.server.evidence
        query = {key: int(value) for key, value in parse_qsl(urlsplit(self.path).query)}
        execution, job, attempt, executor = self.headers["traceparent"].split()
        if "number" in query:
            evidence.write("followed", execution, query["number"])
        else:
            query["number"] = next(self.server.numbers)
            evidence.write("asked", execution, query["number"], job, NO_SLOT, attempt, executor)
        if query["ticks"] <= 0 or evidence.is_released(job):
            fails = int(attempt) <= query["fail_first"]
            evidence.write("answered", execution, query["number"], "failed" if fails else "ok")
            self._answer(500 if fails else 200)
            return
        for _ in range(min(query["ticks"], _TICKS_PER_REDIRECT)):
            time.sleep(TICK)
            evidence.write("held", execution, query["number"])
        query["ticks"] -= _TICKS_PER_REDIRECT
        self._answer(307, f"/?{urlencode(query)}")

    def _answer(self, status, location=None):
        with suppress(ConnectionError):  # The run was stopped, or its process killed.
            self.send_response(status)
            self.send_header("Content-Length", "0")
            if location:
                self.send_header("Location", location)
            self.end_headers()

    def log_message(self, *arguments):
        pass
