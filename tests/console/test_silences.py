"""Silences and shared rules, on the screens."""

import re
from datetime import timedelta

import pytest
from django.db.models import F

from executors.models import FeatureFloor
from orchestration.models import Silence
from scheduler_project import Scheduler
from tests.console.conftest import url
from tests.console.test_portuguese import english_in
from tests.console.test_saving import words


@pytest.fixture(autouse=True)
def floor(acme):
    FeatureFloor.objects.get_or_create(level=1)


def test_a_silence_shows_wherever_its_job_does_until_it_is_ended(signed_in):
    operator, viewer = signed_in("operator"), signed_in("viewer", language="pt-br")
    form = {"job": "REPORT", "duration": "2h", "reason": "Migração <b>"}
    for wrong in ({"duration": "soon"}, {"reason": " "}, {"job": "nothing"}):
        assert operator.post(url("alerts/silences/new/"), form | wrong).context["form"].errors
    assert operator.post(url("alerts/silences/new/"), form).status_code == 302

    for path in ("", "jobs/", "job/?name=report", "alerts/", "alerts/silences/"):
        page = viewer.get(url(path))
        assert "Migração &lt;b&gt;" in page.text, path
        assert "Silenciado por" in page.text, path
    assert "Migração" not in viewer.get(url("job/?name=backup")).text

    told = [operator.post(url("alerts/silences/end/"), {"job": "report"}, follow=True).text for _ in range(2)]
    assert "1 silence ended." in told[0]
    assert "had already ended" in told[1]
    assert "Migração" not in viewer.get(url("jobs/")).text


def test_silences_share_a_line_only_if_they_were_made_together(signed_in):
    superuser, address = signed_in("superuser"), "/admin/all-companies/alerts/silences/"
    form = {"duration": "2h", "reason": "Upgrade"}
    superuser.post(address + "new/", form)
    hour = timedelta(hours=1)
    Silence.objects.filter(company__slug="acme").update(
        began_at=F("began_at") - hour, ends_at=F("ends_at") - hour
    )

    lines = re.findall(r"“Upgrade” \((.*?)\)", superuser.get("/admin/").text)

    assert lines == ["acme", "default, globex"]
    ends = re.findall(r'action="(.*?)alerts/silences/end/"', superuser.get(address).text)
    assert ends == [url(""), "/admin/all-companies/"]
    told = superuser.post(address + "new/", form | {"duration": "90m"}, follow=True)
    assert "It has replaced a longer silence in default, globex." in told.text


@pytest.mark.parametrize("scope", [url(""), "/admin/all-companies/"])
def test_a_superuser_edits_the_shared_rules_and_a_member_sees_nothing_of_them(signed_in, scope):
    superuser = signed_in("superuser", language="pt-br")
    form = {"form-TOTAL_FORMS": 1, "form-INITIAL_FORMS": 0, "form-0-events": "failed"}
    refused = superuser.post(scope + "alerts/shared/edit/", form | {"form-0-to": "nosuchservice://x"})
    assert "to" in refused.context["rules"][0].errors

    saved = superuser.post(
        scope + "alerts/shared/edit/", form | {"form-0-to": "json://127.0.0.9/t0k"}, follow=True
    )

    assert [rule.destinations for rule in Scheduler().shared_alerts()] == [["alert-json-1"]]
    assert saved.redirect_chain == [(scope + "alerts/shared/", 302)]
    assert "127.0.0.9" in saved.text
    assert "/t0k" not in saved.text
    assert english_in(words(saved)) == []
    admin = signed_in("admin", server_access=True)
    for path in ("alerts/", "alerts/edit/", "alerts/deliveries/", "companies/", "audit/"):
        page = admin.get(url(path)).text
        assert not [word for word in ("alert-json", "127.0.0.9", "alerts/shared") if word in page], path
