"""A loopback webhook and a loopback mail server, which keep what they are sent."""

import json
import threading
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import StreamRequestHandler, ThreadingTCPServer


class _Serving:
    daemon_threads = True

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


class Webhook(_Serving, ThreadingHTTPServer):
    """Answers with `status`. While `answering` is cleared, it takes a request and hangs.

    It answers any GET with 200. With a `location`, it sends that along.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Post)
        self.url = f"json://127.0.0.1:{self.server_port}/hooks/t0ken-in-the-path"
        self.status, self.received, self.answering = 200, [], threading.Event()
        self.location = None
        self.answering.set()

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


class MailServer(_Serving, ThreadingTCPServer):
    """Plain SMTP, with no STARTTLS. `commands` has every line that was not part of a message."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Smtp)
        self.address = f"127.0.0.1:{self.server_address[1]}"
        self.received, self.commands = [], []


class _Smtp(StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            self.server.commands.append(line.decode().strip())
            if line.upper().startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                content = b"".join(iter(self.rfile.readline, b".\r\n"))
                self.server.received.append(message_from_bytes(content, policy=policy.default))
            self.wfile.write(b"221 bye\r\n" if line.upper().startswith(b"QUIT") else b"250 ok\r\n")
