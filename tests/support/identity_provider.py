"""A real OpenID Connect provider on loopback: django-oauth-toolkit, in a process of its own."""

import json
import re
import socket
import sys
from pathlib import Path

import httpx

from tests.support.environment import clean_environment
from tests.support.processes import Process
from tests.support.servers import Server

CLIENT_ID = "agenda"
# With characters that the Authorization header has to encode.
CLIENT_SECRET = "the/client+secret:of-agenda"
PASSWORD = "at-the-provider"


class IdentityProvider(Server):
    """`callbacks` are its one client's. It is `localhost`, so that to a browser it is another site."""

    def __init__(self, *callbacks):
        super().__init__()
        self.callbacks = callbacks
        self.url = f"http://localhost:{self.port}"
        self.issuer = f"{self.url}/o"
        self.settings = {
            "oidc_issuer": self.issuer,
            "oidc_client_id": CLIENT_ID,
            "oidc_client_secret": CLIENT_SECRET,
        }
        self.arrange()

    def arrange(self, *, id_token=None, only_in_userinfo=(), answers=None, discovery=None, **people):
        """Each further keyword is someone who can sign in, with their claims. The login is their subject.

        `id_token` has claims to falsify before it is signed, and `discovery` keys to change in that document.
        `answers` replaces the answer of a path, with a `body`, a `status`, and `pause` seconds between bytes.
        """
        state = {
            "people": people,
            "id_token": id_token or {},
            "only_in_userinfo": only_in_userinfo,
            "answers": answers or {},
            "discovery": discovery or {},
        }
        (self.folder / "arranged.json").write_text(json.dumps(state))

    def visit(self, url, login):
        """Signs in on its page, as a browser would. Returns the address that it then leads back to."""
        with httpx.Client(base_url=self.url, verify=False, trust_env=False, timeout=60) as browser:
            answer = browser.get(url)
            while (location := answer.headers["Location"]).startswith(("/", self.url)):
                answer = browser.get(location)
                if token := re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', answer.text):
                    form = {"username": login, "password": PASSWORD, "csrfmiddlewaretoken": token[1]}
                    answer = browser.post(location, data=form)
        return location

    def answers(self):
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", self.port)) == 0

    def _launch(self):
        program = Path(__file__).with_name("identity_provider_site.py")
        arguments = [self.port, CLIENT_ID, CLIENT_SECRET, PASSWORD, *self.callbacks]
        command = [sys.executable, "-P", program, *arguments]
        return Process(command, self.folder / "log", cwd=self.folder, env=clean_environment())
