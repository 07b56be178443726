"""A loopback stand-in for Sentry's server, to which the real SDK sends."""

import gzip
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from sentry_sdk.envelope import Envelope


class SentryReceiver(ThreadingHTTPServer):
    """`bodies` has all that it was sent, uncompressed."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Post)
        self.dsn = f"http://key@127.0.0.1:{self.server_port}/1"
        self.bodies = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    @property
    def events(self):
        return [event for body in list(self.bodies) if (event := Envelope.deserialize(body).get_event())]


class _Post(BaseHTTPRequestHandler):
    def do_POST(self):
        body, encoding = (
            self.rfile.read(int(self.headers["Content-Length"])),
            self.headers["Content-Encoding"],
        )
        if encoding == "br":  # The SDK prefers it wherever it is installed.
            import brotli

            body = brotli.decompress(body)
        self.server.bodies.append(gzip.decompress(body) if encoding == "gzip" else body)
        self.send_response(200)
        self.end_headers()

    def log_message(self, *args):
        pass
