import re

import pytest
from click.testing import CliRunner
from django.utils import translation

from executors.errors import Refused
from orchestration.models import Delivery, Incident
from orchestration.states import Outcome, Reason, Status, error_values
from scheduler_project.cli.alerts import alerts
from scheduler_project.facade import Scheduler
from tests.alerts.test_sending import all_sent, step_until
from tests.alerts.test_watching import play, told
from tests.orchestration.test_feature_floor import register_as_0_1_0
from tests.support.engine import FAILURE, SUCCESS, job
from triggers import jobfile
from triggers.schedules import ScheduleError, zone
from triggers.specs import AlertSpec, Invalid

ANA, BOB = "ana@example.com", "bob@example.com"
IN_PORTUGUESE = {"to": ANA, "language": "pt-BR"}


def sent_to(destination):
    rows = Delivery.objects.filter(destination=destination).order_by("id")
    return [re.sub(r"[0-9]{2,}", "N", f"{row.title}\n{row.body}") for row in rows]


@pytest.mark.parametrize("active", ["en", "pt-br"])
def test_each_destination_hears_in_its_own_language(engine, active, configure):
    configure(timezone="America/Sao_Paulo")
    engine.apply(job("sync"), alerts=[IN_PORTUGUESE, BOB])
    with translation.override(active):
        play(engine, "sync", FAILURE)
        told()
        play(engine, "sync", SUCCESS)
        told(minutes=2)

    alarm, recovery = sent_to(ANA)
    assert alarm.startswith("[Agenda] sync falhou\nHorário previsto: N/N/N N:N:N (UTC-N:N), em ")
    assert "\nO comando terminou com o código 3.\nQuando: N/N/N" in alarm
    assert recovery.startswith("[Agenda] sync voltou ao normal\nTinha falhado uma vez")
    alarm, recovery = sent_to(BOB)
    assert alarm.startswith("[Agenda] sync failed\nSlot N-N-NTN:N:N-N:N, on ")
    assert "\nThe command exited with code 3.\nWhen: N-N-NT" in alarm
    assert recovery.startswith("[Agenda] sync recovered\nIt had failed once")


def test_a_jobs_rule_comes_first_and_one_with_no_language_follows_the_others(engine):
    own = job("own", alerts=[{"to": ANA, "language": "en"}])
    engine.apply(own, job("plain", alerts=[ANA]), alerts=[IN_PORTUGUESE])
    play(engine, "own", FAILURE)
    play(engine, "plain", FAILURE)
    told()
    assert [text.partition("\n")[0] for text in sent_to(ANA)] == [
        "[Agenda] own failed",
        "[Agenda] plain falhou",
    ]


def test_agendas_own_error_is_translated_and_stays_english_to_programs(engine):
    with pytest.raises(ScheduleError) as wrong:
        zone("Mars")
    engine.apply(job("sync"), alerts=[IN_PORTUGUESE])
    play(engine, "sync", Outcome(Status.FAIL, Reason.COULD_NOT_START, error_values(str(wrong.value))))
    told()

    assert "'Mars' não é um fuso horário conhecido" in sent_to(ANA)[0]
    [execution] = Scheduler().history()
    assert execution.reason == f"Could not start: {wrong.value}"
    assert execution.reason_values == {"error": str(wrong.value)}


def test_a_detail_that_an_older_version_has_replaced_is_told_as_it_wrote_it(engine):
    engine.apply(job("sync"), alerts=[IN_PORTUGUESE])
    play(engine, "sync", FAILURE)
    told()
    Incident.objects.update(detail="A newer failure.", untold=True)
    told(minutes=1)
    assert sent_to(ANA)[1].startswith("[Agenda] sync falhou\nA newer failure.\n")


def test_a_digest_and_a_test_reach_the_mailbox_in_portuguese(engine, mail_server):
    names = [f"conciliação-{number}" for number in range(6)]
    engine.apply(*map(job, names), alerts=[IN_PORTUGUESE])
    for name in names:
        play(engine, name, FAILURE)
    told()
    step_until(all_sent)
    Scheduler().test_alert()

    digest, test = mail_server.received
    assert digest["Subject"] == "[Agenda] 6 alertas: falhou (6)"
    assert digest.get_content().startswith("[Agenda] conciliação-0 falhou")
    assert test["Subject"] == "[Agenda] Alerta de teste"
    assert "Os alertas chegam a este destino." in test.get_content()


@pytest.mark.parametrize("typed", ["pt-BR", "pt", " PT_br ", "Português", "portugues", "Portuguese"])
def test_the_language_may_be_typed_in_many_ways(typed):
    assert AlertSpec.parse({"to": ANA, "language": typed}).language == "pt-BR"


@pytest.mark.parametrize("typed", ["es", "ptolemaic", "", ["pt-BR"]])
def test_another_language_is_refused(typed):
    with pytest.raises(Invalid) as refusal:
        AlertSpec.parse({"to": ANA, "language": typed})
    assert [fault.key for fault in refusal.value.faults] == ["language"]


def test_the_language_is_listed_and_exported(db):
    Scheduler().save_alerts([IN_PORTUGUESE, {"to": BOB}])
    assert re.search(rf"{ANA} +pt-BR", CliRunner().invoke(alerts, ["list"]).stdout)
    rules = jobfile.dump(Scheduler().export())
    assert rules.count("language: pt-BR") == rules.count("language") == 1


def test_a_language_is_refused_beside_a_server_that_could_not_read_it(db):
    register_as_0_1_0(alive_for=600)
    with pytest.raises(Refused, match="`language` needs a newer version"):
        Scheduler().save_alerts([IN_PORTUGUESE])
    assert Scheduler().alerts() == []
