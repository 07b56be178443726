import io
import logging
from datetime import timedelta

import pytest
import requests
from click.testing import CliRunner

from executors import companies, secrets
from executors.clock import database_now
from executors.errors import NotFound, Refused
from orchestration.alerts import outbox
from orchestration.alerts.sending import Sender
from orchestration.models import Delivery
from scheduler_project.cli.alerts import alerts
from scheduler_project.facade import Scheduler
from tests.support.receivers import Webhook
from tests.support.waiting import wait_until
from triggers.models import AlertRule


@pytest.fixture(autouse=True)
def hook(db, webhook):
    secrets.store(companies.resolve(), "hook", webhook.url)


def post(title="sync failed", to="hook", **age):
    rule = {"to": [to if "@" in to else {"secret": to}]}
    AlertRule.objects.get_or_create(company=companies.resolve(), definition=rule)
    at = database_now() - timedelta(**age)
    return Delivery.objects.create(
        company=companies.resolve(),
        destination=to,
        event="failed",
        title=title,
        body="Não deu certo.",
        created_at=at,
        next_attempt_at=at,
    )


def step_until(condition, *senders):
    senders = senders or [Sender()]
    wait_until(lambda: [sender.step() for sender in senders] and condition(), interval=0.01)


def all_sent():
    return not Delivery.objects.exclude(status="SENT").exists()


def has_error():
    return Delivery.objects.exclude(error="").exists()


def queue():
    return companies.resolve().pk, "hook"


def test_two_beats_send_each_alert_once_and_in_order(webhook):
    titles = [post(f"alert {number}").title for number in range(4)]
    step_until(all_sent, Sender(), Sender())
    assert webhook.titles == titles
    assert (webhook.received[0]["message"], webhook.received[0]["type"]) == ("Não deu certo.", "failure")


def test_a_removed_destination_is_sent_nothing_more(webhook):
    scheduler, waiting, kept = Scheduler(), post(), post(to="ops@example.com")

    scheduler.save_alerts(["ops@example.com"])

    told = {one.id: (one.status, one.error) for one in scheduler.deliveries()}
    assert told == {waiting.pk: ("FAILED", outbox.REMOVED), kept.pk: ("PENDING", "")}
    assert outbox.claim(queue(), database_now()) is None


def test_a_send_that_fails_after_its_rule_has_gone_is_not_tried_again():
    row = post()
    leased = outbox.claim(queue(), database_now())
    Scheduler().save_alerts([])
    outbox.settle(leased, "It is down.", database_now())

    assert outbox.claim(queue(), database_now() + timedelta(hours=1)) is None
    assert Delivery.objects.values_list("error", "attempts").get(pk=row.pk) == (outbox.REMOVED, 1)


def test_a_mass_failure_is_one_digest(webhook):
    for number in range(40):
        post(f"job-{number} failed")
    step_until(all_sent)
    assert webhook.titles == ["[Agenda] 40 alerts: 40 failed"]
    assert "job-0 failed" in webhook.received[0]["message"]
    assert "and 25 more" in webhook.received[0]["message"]


def test_a_failed_delivery_is_visible_and_tried_again_later(webhook):
    webhook.status = 500
    post()
    step_until(has_error)
    [view] = Scheduler().deliveries(status="pending")
    assert (view.attempts, "error=500" in view.error) == (1, True)
    assert view.next_attempt_at >= view.created_at + timedelta(seconds=5)

    webhook.status = 200
    Delivery.objects.update(next_attempt_at=database_now())
    step_until(all_sent)
    [view] = Scheduler().deliveries()
    assert (view.attempts, view.error) == (2, "")


def test_the_url_reaches_no_log_even_in_debug(webhook, caplog, monkeypatch):
    caplog.set_level(logging.DEBUG)
    lines = io.StringIO()
    monkeypatch.setattr(logging.root, "handlers", [logging.StreamHandler(lines)])
    webhook.status = 500
    post()
    step_until(has_error)
    assert "alert.not_sent" in lines.getvalue()
    assert "t0ken" not in lines.getvalue()


def test_after_a_day_of_failures_it_is_given_up(webhook):
    webhook.status = 404
    post(hours=25), post(hours=1)
    step_until(has_error)
    assert [view.status for view in Scheduler().deliveries()] == ["PENDING", "FAILED"]


def test_a_hanging_endpoint_holds_up_only_its_own_alerts(webhook):
    with Webhook() as hanging:
        hanging.answering.clear()
        secrets.store(companies.resolve(), "hanging", hanging.url)
        post(to="hanging"), post(to="hanging")
        sender = Sender()
        step_until(lambda: hanging.received, sender)
        post()
        step_until(Delivery.objects.filter(destination="hook", status="SENT").exists, sender)
        assert len(hanging.received) == 1
        hanging.answering.set()
        step_until(all_sent, sender)


def test_the_lease_of_a_beat_that_died_in_mid_send_runs_out():
    post()
    now = database_now()
    lost = outbox.claim(queue(), now)
    post("a later one")
    assert outbox.claim(queue(), now + timedelta(minutes=1)) is None
    assert outbox.due_queues(now + timedelta(minutes=1), 10) == []

    again = outbox.claim(queue(), now + outbox.LEASE)
    assert again.deliveries == lost.deliveries
    outbox.settle(lost, "too late to count", now)
    assert not has_error()


def test_only_old_and_settled_deliveries_are_pruned():
    waiting, old, recent = post(days=31), post(days=31), post(days=29)
    Delivery.objects.filter(pk__in=[old.pk, recent.pk]).update(status="SENT")
    assert outbox.prune(database_now()) == 1
    assert set(Delivery.objects.all()) == {waiting, recent}


def test_with_no_mail_server_the_delivery_says_so():
    post(to="ana@example.com")
    step_until(has_error)
    assert "Set smtp_url" in Delivery.objects.get().error


def test_a_test_goes_only_to_the_rules_destinations_and_reports_each(webhook):
    scheduler = Scheduler()
    with pytest.raises(Refused, match="no alert rule"):
        scheduler.test_alert()
    scheduler.save_alerts([{"to": [{"secret": "hook"}, "json://127.0.0.1:1/t0ken"]}])
    closed, open_ = scheduler.test_alert()
    assert (closed.status, open_.status, webhook.titles) == ("FAILED", "SENT", ["[Agenda] Test alert"])
    assert "Connection error" in closed.error
    assert "127.0.0.1" not in closed.error
    with pytest.raises(NotFound):
        scheduler.test_alert("stranger@example.com")


def test_tests_cannot_flood():
    scheduler = Scheduler()
    scheduler.save_alerts([{"to": [f"user{number}@example.com" for number in range(20)]}])
    scheduler.test_alert()
    with pytest.raises(Refused, match="at most 30 tests a minute"):
        scheduler.test_alert()


def test_the_command_lists_tests_and_shows_deliveries(webhook):
    Scheduler().save_alerts([{"to": [{"secret": "hook"}, "ana@example.com"], "running_longer_than": "1h"}])
    run = CliRunner().invoke
    listed = run(alerts, ["list"])
    assert "running longer than 1h  hook (JSON, 127.0.0.1), ana@example.com" in listed.stdout
    assert "Warning: No mail server is set" in listed.stderr
    assert run(alerts, ["test", "hook"]).exit_code == 0
    assert "1 of 2 could not be sent" in run(alerts, ["test"]).stderr
    assert "Set smtp_url" in run(alerts, ["deliveries", "--status", "failed"]).stdout


@pytest.mark.parametrize("options", ["", "?method=put&redirect=yes"])
@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_no_redirect_drops_the_message_unless_the_server_says_that_it_has_it(webhook, status, options):
    secrets.store(companies.resolve(), "hook", webhook.url + options)
    with Webhook() as moved:
        webhook.status, webhook.location = status, f"http://127.0.0.1:{moved.server_port}/new?k=unknown-token"
        delivery = post()
        step_until(lambda: all_sent() or has_error())
        # Others who use requests in this process get what they always did.
        assert requests.post(webhook.url.replace("json", "http", 1), json={"title": "theirs"}).ok

    delivery.refresh_from_db()
    assert ("sync failed" in moved.titles) == (status >= 307)
    assert delivery.status == ("PENDING" if status < 303 else "SENT")
    assert (f":{moved.server_port}/new, and following" in delivery.error) == (status < 303)
