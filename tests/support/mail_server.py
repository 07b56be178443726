"""A real SMTP server on loopback, which keeps what it is sent."""

import ssl
from email import message_from_bytes, policy

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from tests.support.ports import free_port

USER, PASSWORD = "agenda@example.com", "p@ss/w0rd:of-the-mailbox"


class MailServer:
    """With a `certificate` it takes a login over TLS: after STARTTLS, or with `tls_at_once` from the start.

    `logins` has each user and password that was tried, and `recipients` the envelope of each message.
    """

    def __init__(self, certificate=None, *, tls_at_once=False):
        self.received, self.recipients, self.logins, self.unknown = [], [], [], set()
        # Without a certificate it offers a login in the clear, which no client should take up.
        options = {"auth_require_tls": False}
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            tls = (
                {"ssl_context": context}
                if tls_at_once
                else {"tls_context": context, "require_starttls": True}
            )
            # aiosmtpd counts only STARTTLS as TLS.
            options |= {**tls, "auth_required": not tls_at_once, "auth_require_tls": not tls_at_once}
        port = free_port()
        self.address = f"127.0.0.1:{port}"
        self._controller = Controller(
            self, "127.0.0.1", port, server_hostname="mail.test", authenticator=self._authenticate, **options
        )

    def __enter__(self):
        self._controller.start()
        return self

    def __exit__(self, *exception):
        self._controller.stop()

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address in self.unknown:
            return "550 5.1.1 No such mailbox"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.recipients.append(envelope.rcpt_tos)
        self.received.append(message_from_bytes(envelope.content, policy=policy.default))
        return "250 OK"

    def _authenticate(self, server, session, envelope, mechanism, given):
        self.logins.append((given.login.decode(), given.password.decode()))
        return AuthResult(success=self.logins[-1] == (USER, PASSWORD), handled=False)
