"""A loopback webhook, which keeps what it is sent."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Webhook(ThreadingHTTPServer):
    """Answers with `status`. While `answering` is cleared, it takes a request and hangs.

    It answers any GET with 200. With a `location`, it sends that along.
    """

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Post)
        self.url = f"json://127.0.0.1:{self.server_port}/hooks/t0ken-in-the-path"
        self.status, self.received, self.answering = 200, [], threading.Event()
        self.location = None
        self.answering.set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    @property
    def titles(self):
        return [alert["title"] for alert in self.received]

    def server_close(self):
        self.answering.set()
        super().server_close()


class _Post(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.server.answering.wait(60)
        self.send_response(self.server.status)
        if self.server.location:
            self.send_header("Location", self.server.location)
        self.end_headers()

    do_PUT = do_POST

    def do_GET(self):
        self.send_response(200)
        self.end_headers()

    def log_message(self, *args):
        pass
