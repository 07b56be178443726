"""Prints the alerts that are posted to it: python receiver.py [PORT]"""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        alert = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        print(f"{alert['title']}\n{alert['message']}\n", flush=True)
        self.send_response(200)
        self.end_headers()

    def log_message(self, format: str, *args: object) -> None:
        """The alerts are all that it prints."""


if __name__ == "__main__":
    server = HTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 8025), Receiver)
    print(f"Listening on json://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
