import pytest

from tests.support.engine import Engine
from tests.support.mail_server import MailServer
from tests.support.receivers import Webhook


@pytest.fixture
def engine(db):
    return Engine()


@pytest.fixture
def webhook():
    with Webhook() as server:
        yield server


@pytest.fixture
def mail_server(configure):
    with MailServer() as server:
        configure(smtp_url=f"smtp://{server.address}", smtp_from="Agenda <agenda@example.com>")
        yield server


@pytest.fixture
def multi_tenant(configure):
    configure(multi_tenant_enabled=True)
