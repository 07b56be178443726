"""Against a real SMTP server on loopback."""

from urllib.parse import quote

import pytest

from executors.clock import database_now
from health.phrases import in_language
from orchestration.models import Delivery
from scheduler_project.facade import Scheduler
from tests.alerts.test_sending import all_sent, has_error, post, step_until
from tests.support.certificates import self_signed
from tests.support.mail_server import PASSWORD, USER, MailServer

pytestmark = pytest.mark.usefixtures("db")


@pytest.fixture
def certificate(tmp_path, monkeypatch):
    path = self_signed(tmp_path)
    monkeypatch.setenv("SSL_CERT_FILE", str(path))
    return path


def url_of(server, scheme="smtp", password=PASSWORD):
    return f"{scheme}://{quote(USER, safe='')}:{quote(password, safe='')}@{server.address}"


def failure():
    """In English and in Portuguese."""
    post(to="ana@example.com")
    step_until(has_error)
    [delivery] = Scheduler().deliveries()
    return delivery.error, in_language(delivery.error, "pt-BR")


def test_an_address_gets_mail_through_the_deployments_server(mail_server):
    post("conciliação failed", to="ana@example.com")
    step_until(all_sent)
    [mail] = mail_server.received
    assert (mail["From"], mail["To"]) == ("Agenda <agenda@example.com>", "ana@example.com")
    assert (mail["Subject"], mail.get_content().strip()) == ("conciliação failed", "Não deu certo.")
    assert mail_server.recipients == [["ana@example.com"]]


@pytest.mark.parametrize("scheme", ["smtp", "smtps"])
def test_it_signs_in_over_tls(scheme, certificate, configure):
    with MailServer(certificate, tls_at_once=scheme == "smtps") as server:
        configure(smtp_url=url_of(server, scheme))
        post(to="ana@example.com")
        step_until(all_sent)
    assert (server.logins, server.recipients) == ([(USER, PASSWORD)], [["ana@example.com"]])


def test_a_password_is_never_sent_in_the_clear(mail_server, configure):
    configure(smtp_url=url_of(mail_server))
    assert "STARTTLS" in failure()[0]
    assert mail_server.logins == mail_server.received == []


@pytest.mark.parametrize("scheme", ["smtp", "smtps"])
def test_a_password_is_never_sent_to_a_server_that_is_not_trusted(scheme, tmp_path, configure):
    with MailServer(self_signed(tmp_path), tls_at_once=scheme == "smtps") as server:
        configure(smtp_url=url_of(server, scheme))
        english, portuguese = failure()
    assert "certificate verify failed" in english
    assert portuguese.startswith("O certificado não foi aceito")
    assert server.logins == server.received == []


def test_a_wrong_password_is_told_and_not_shown(certificate, configure):
    with MailServer(certificate) as server:
        configure(smtp_url=url_of(server, password="not-the-password"))
        english, portuguese = failure()
    assert english.startswith("SMTPAuthenticationError: (535")
    assert "recusou o usuário ou a senha" in portuguese
    assert "not-the-password" not in english + portuguese


def test_a_refused_address_holds_up_no_other_and_is_tried_again(mail_server):
    mail_server.unknown.add("ana@example.com")
    assert "No such mailbox" in failure()[0]

    post(to="bia@example.com")
    step_until(Delivery.objects.filter(status="SENT").exists)
    mail_server.unknown.clear()
    Delivery.objects.filter(status="PENDING").update(next_attempt_at=database_now())
    step_until(all_sent)

    assert mail_server.recipients == [["bia@example.com"], ["ana@example.com"]]
    assert list(Delivery.objects.values_list("error", "error_versions")) == [("", None)] * 2
