import pytest
from django.contrib.auth.models import User
from django.test import Client


@pytest.fixture
def members(acme):
    for name in ("first", "second"):
        User.objects.create_user(name, password="right")
        acme.set_member(name, "viewer")


def sign_in(name, password, **headers):
    form = {"username": name, "password": password, "next": "/admin/"}
    return Client(headers=headers).post("/admin/login/", form, follow=True)


def test_a_member_who_is_not_staff_lands_in_their_company_in_portuguese(members):
    home = sign_in("first", "right")

    assert home.context["scheduler"].company == "acme"
    assert "Agora | Agenda de Execuções" in home.text


def test_an_account_with_no_company_is_told_so(acme):
    User.objects.create_user("stranger", password="right", is_staff=True)

    assert "belongs to no company" in sign_in("stranger", "right", accept_language="en").text


def test_five_failures_lock_that_name_and_no_other(members):
    statuses = [sign_in("first", "wrong").status_code for _ in range(5)]
    locked = sign_in("first", "right")

    assert statuses == [200, 200, 200, 200, 429]
    assert (locked.status_code, "Aguarde dez minutos" in locked.text) == (429, True)
    assert sign_in("second", "right").context["scheduler"].company == "acme"


def test_the_deployment_check_is_clean_behind_a_tls_proxy(make_site):
    site = make_site(migrated=False, AGENDA_BEHIND_TLS_PROXY="true")

    assert "no issues" in site.cli("manage", "check", "--deploy", "--fail-level", "WARNING").stdout
