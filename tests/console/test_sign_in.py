"""Sign-in through a real identity provider, by a link from the shell, and with passwords turned off."""

import json
import logging
import threading
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from urllib.parse import parse_qs, quote, urlsplit

import httpx
import pytest
from click.testing import CliRunner
from django.contrib.auth import authenticate, get_user
from django.contrib.auth.models import User
from django.db import connection
from django.test import Client

from executors import tokens
from executors.access import Actor
from executors.errors import Refused
from executors.models import Identity
from scheduler_project import Scheduler
from scheduler_project.cli.members import sign_in_link
from scheduler_project.config.backends import authentication_backends
from scheduler_project.console import oidc
from scheduler_project.facade import sign_in as facade
from scheduler_project.facade.accounts import Accounts
from tests.console.conftest import url
from tests.support.identity_provider import CLIENT_ID, CLIENT_SECRET, IdentityProvider
from tests.support.ports import free_port

ANA = {"preferred_username": "ana", "email": "ana@example.com", "given_name": "Ana", "groups": ["oncall"]}
DISCOVERY = "o/.well-known/openid-configuration"
KEYS = "o/.well-known/jwks.json"
BASIC = b64encode(f"{CLIENT_ID}:{quote(CLIENT_SECRET, safe='')}".encode()).decode()


@pytest.fixture(scope="module")
def running_provider():
    with IdentityProvider("http://testserver/admin/oidc/callback/") as provider:
        yield provider


@pytest.fixture
def provider(running_provider, acme, configure, monkeypatch):
    """Ana, whose subject is `one`, is on call, and that group operates acme."""
    monkeypatch.setattr("health.redaction._secrets", {CLIENT_SECRET})  # As the settings do at start.
    configure(**running_provider.settings)
    running_provider.arrange(one=ANA)
    acme.set_group("oncall", "operator")
    return running_provider


@pytest.fixture
def passwords_off(settings, configure):
    def turn_off():
        config = configure(password_login=False)
        settings.AUTHENTICATION_BACKENDS = authentication_backends(
            config, ["django.contrib.auth.backends.ModelBackend"]
        )

    return turn_off


def browser():
    return Client(headers={"Accept-Language": "en"})


def sign_in(provider, login="one", **query):
    """The last answer of Agenda. Its `client` has the session."""
    client = browser()
    begun = client.get("/admin/oidc/login/", query)
    return client.get(provider.visit(begun["Location"], login)) if begun.status_code == 302 else begun


def who(answer):
    return get_user(answer.client).get_username()


def roles(name):
    actor = Actor.of_user(User.objects.get(username=name))
    return {company.slug: company.role for company in Scheduler(actor=actor).companies()}


def test_the_first_sign_in_makes_an_account_and_leads_to_the_page_that_was_asked_for(provider):
    answer = sign_in(provider, next=url("jobs/?q=r"))

    assert answer["Location"] == url("jobs/?q=r")
    assert answer.client.get(url("jobs/")).context["scheduler"].grant.role == "operator"
    assert answer.client.get(url("jobs/", "globex")).status_code == 404
    ana = User.objects.get()
    assert (ana.username, ana.email, ana.first_name) == ("ana", "ana@example.com", "Ana")
    assert not any([ana.has_usable_password(), ana.is_superuser, ana.is_staff])
    assert [(one.actor, one.action, one.details) for one in Scheduler().audit(limit=2)] == [
        ("ana", "account.groups_changed", {"joined": ["oncall"], "left": []}),
        ("ana", "account.created", {}),
    ]
    assert sign_in(provider, next="//elsewhere.example/")["Location"] == "/admin/"


def test_each_sign_in_has_its_own_state_nonce_and_pkce_challenge(provider):
    first, second = (
        parse_qs(urlsplit(browser().get("/admin/oidc/login/")["Location"]).query) for _ in range(2)
    )

    assert (first["code_challenge_method"], first["scope"]) == (["S256"], ["openid profile email groups"])
    assert {key for key in first if first[key] != second[key]} == {"state", "nonce", "code_challenge"}


def test_an_account_is_matched_by_issuer_and_subject_and_never_by_name_or_address(provider):
    local = User.objects.create_superuser("Ana", "ana@example.com", "right")
    provider.arrange(one=ANA, two=ANA, three=ANA | {"preferred_username": " José da Silva/TI "})

    assert [who(sign_in(provider, login)) for login in ("one", "two", "three")] == [
        *("ana-2", "ana-3", "José-da-Silva-TI")
    ]
    assert list(User.objects.filter(is_superuser=True)) == [local]
    assert not Identity.objects.filter(user=local).exists()

    provider.arrange(one=ANA | {"preferred_username": "married", "email": "new@example.com"})
    assert who(sign_in(provider)) == "ana-2"

    Identity.objects.update(issuer="https://the-former-provider.example")
    assert roles("ana-2") == {}
    assert who(sign_in(provider)) == "married"


def test_a_lost_group_takes_its_role_from_sessions_and_tokens_and_leaves_what_was_given_by_name(
    provider, acme
):
    acme.set_group("leads", "admin", all_companies=True)
    provider.arrange(one=ANA | {"groups": ["leads", "oncall"]})
    earlier = sign_in(provider).client
    acme.set_member("ana", "viewer")
    acme.add_company("later")
    assert roles("ana") == dict.fromkeys(("acme", "default", "globex", "later"), "admin")
    ana = Actor.of_user(User.objects.get())
    made = [Scheduler(slug, actor=ana).create_token("own", "admin").token for slug in ("acme", "later")]

    provider.arrange(one=ANA)
    sign_in(provider)
    assert roles("ana") == {"acme": "operator"}

    provider.arrange(one={"preferred_username": "ana"})
    sign_in(provider)
    assert roles("ana") == {"acme": "viewer"}
    assert earlier.get(url("", "later")).status_code == 404
    assert [grant.role for grant in tokens.authenticate(made[0])[0].grants.values()] == ["viewer"]
    assert tokens.authenticate(made[1]) is None


def test_whoever_has_lost_their_last_group_is_told_so_and_their_other_sessions_end(provider):
    earlier = sign_in(provider).client
    provider.arrange(one=ANA | {"groups": ["OnCall", "<sales>"]})

    answer = sign_in(provider)

    assert (answer.status_code, who(answer)) == (403, "")
    assert "belongs to no company" in answer.text
    assert "&lt;sales&gt;, OnCall" in answer.text
    assert earlier.get(url(""))["Location"].startswith("/admin/login/")


def test_a_disabled_account_stays_out_and_a_deleted_one_begins_afresh(provider):
    sign_in(provider)
    User.objects.update(is_active=False)
    refused = sign_in(provider)
    assert (refused.status_code, who(refused), "is disabled" in refused.text) == (403, "", True)

    with connection.cursor() as cursor:  # As version 0.1.0 does, which knows no identities.
        cursor.execute("DELETE FROM auth_user")
    assert who(sign_in(provider)) == "ana"


@pytest.mark.parametrize(
    ("arranged", "settings_"),
    [
        ({"one": ANA, "only_in_userinfo": list(ANA)}, {}),
        ({"one": ANA | {"groups": "oncall"}}, {}),
        ({"one": ANA | {"groups": [], "roles": ["oncall", "\0"]}}, {"oidc_groups_claim": "roles"}),
        ({"one": ANA, "discovery": {"scopes_supported": None}}, {"oidc_scopes": ("profile", "groups")}),
        ({"one": ANA, "discovery": {"token_endpoint_auth_methods_supported": ["client_secret_post"]}}, {}),
    ],
    ids=["in userinfo", "one group", "another claim", "scopes not listed", "secret in the body"],
)
def test_providers_differ(provider, configure, arranged, settings_):
    configure(**settings_)
    provider.arrange(**arranged)

    assert who(sign_in(provider)) == "ana"
    assert roles("ana") == {"acme": "operator"}


def answering(path, body="", **more):
    return {"answers": {path: {"body": body if isinstance(body, str) else json.dumps(body), **more}}}


ECHO = {"error": "invalid_client", "error_description": f"{CLIENT_SECRET} in {BASIC}"}
FAULTS = {
    "a web page": (answering(DISCOVERY, "<html>"), "not be understood"),
    "a list": (answering(DISCOVERY, []), "not be understood"),
    "too large": (answering(DISCOVERY, " " * 1_100_000), "not be understood"),
    "an outage": (answering(DISCOVERY, status=503), "the error 503"),
    "another issuer": ({"discovery": {"issuer": "https://other.example"}}, "another issuer"),
    "no web address": ({"discovery": {"authorization_endpoint": "mailto:ana"}}, "not be understood"),
    "no token": (answering("o/token", {}), "not be understood"),
    "no ID token": (answering("o/token", {"access_token": "a", "userinfo": {"sub": "one"}}), "understood"),
    "a broken ID token": (
        answering("o/token", {"access_token": "a", "id_token": "a.b.c"}),
        "not be verified",
    ),
    "the secret repeated": (answering("o/token", ECHO, status=401), "the error invalid_client"),
    "no keys": (answering(KEYS, {"keys": 1}), "not be understood"),
    "another nonce": ({"id_token": {"nonce": "other"}}, "not be verified"),
    "another audience": ({"id_token": {"aud": "other"}}, "not be verified"),
    "another issuer's token": ({"id_token": {"iss": "https://other.example"}}, "not be verified"),
    "expired": ({"id_token": {"exp": 1000}}, "not be verified"),
    "no subject": ({"id_token": {"sub": ""}}, "not be"),
    "groups that are no names": ({"id_token": {"groups": [{"id": 1}]}}, "not be understood"),
    "userinfo fails": ({"only_in_userinfo": ["groups"], **answering("o/userinfo", status=500)}, "error 500"),
    "userinfo of another": (
        {"only_in_userinfo": ["groups"], **answering("o/userinfo", {"sub": "two", "groups": ["oncall"]})},
        "invalid_userinfo",
    ),
}


@pytest.mark.parametrize(("fault", "said"), FAULTS.values(), ids=FAULTS)
def test_nonsense_gets_a_clear_page_and_makes_no_account(provider, caplog, fault, said):
    caplog.set_level(logging.DEBUG)
    provider.arrange(one=ANA, **fault)

    answer = sign_in(provider)

    assert (answer.status_code, said in answer.text) == (502, True), answer.text
    assert not User.objects.exists()
    assert "sign_in.failed" in caplog.messages
    shown = answer.text + str([vars(record) for record in caplog.records])
    assert CLIENT_SECRET not in shown
    assert BASIC not in shown


def test_a_token_that_the_providers_keys_did_not_sign_is_refused(provider):
    [key] = httpx.get(f"{provider.url}/{KEYS}", trust_env=False).json()["keys"]
    provider.arrange(one=ANA, **answering(KEYS, {"keys": [key | {"n": "w" + key["n"][:0:-1][1:] + "Q"}]}))

    assert "not be verified" in sign_in(provider).text


def test_a_wrong_client_secret_is_named_as_the_provider_names_it(provider, configure):
    configure(oidc_client_secret="another")

    assert "the error invalid_client" in sign_in(provider).text


def test_a_provider_that_is_down_or_slow_gets_a_clear_page(provider, configure, monkeypatch):
    def outcome():
        answer = sign_in(provider)
        return answer.status_code, "took too long" in answer.text or "cannot be reached" in answer.text

    with monkeypatch.context() as patch:
        patch.setattr(oidc, "TIMEOUT", 0.2)
        provider.freeze()
        silent = outcome()
        provider.thaw()
        provider.arrange(**answering(DISCOVERY, " " * 1000, pause=0.05))
        assert [silent, outcome()] == [(504, True)] * 2

    provider.arrange(one=ANA)
    with monkeypatch.context() as patch:
        patch.setattr(oidc, "_places", threading.Semaphore(0))
        assert outcome() == (504, True)
    assert who(sign_in(provider)) == "ana"

    configure(oidc_issuer=f"http://127.0.0.1:{free_port()}")
    assert outcome() == (502, True)


def test_the_way_back_works_once_and_only_in_the_browser_that_set_out(provider):
    client = browser()
    first, second = (provider.visit(client.get("/admin/oidc/login/")["Location"], "one") for _ in range(2))

    elsewhere = browser().get(first)
    assert (elsewhere.status_code, who(elsewhere)) == (400, "")
    assert "another browser" in elsewhere.text
    # Two tabs, and then the Back button.
    assert [client.get(back)["Location"] for back in (first, second, first)] == ["/admin/"] * 3
    client.post("/admin/logout/")
    assert client.get(first).status_code == 400


def test_a_refusal_at_the_provider_shows_none_of_its_text(provider):
    client = browser()
    [state] = parse_qs(urlsplit(client.get("/admin/oidc/login/")["Location"]).query)["state"]
    query = {"state": state, "error": "access_denied", "error_description": "Call this number"}

    answer = client.get("/admin/oidc/callback/", query)

    assert (answer.status_code, "was cancelled" in answer.text, "Call" in answer.text) == (403, True, False)


def test_behind_a_proxy_the_way_back_is_the_public_address(provider, configure):
    configure(public_url="https://agenda.example.com")

    query = parse_qs(urlsplit(browser().get("/admin/oidc/login/")["Location"]).query)

    assert query["redirect_uri"] == ["https://agenda.example.com/admin/oidc/callback/"]


def test_signing_out_needs_no_provider(provider, configure):
    client = sign_in(provider).client
    provider.arrange(**answering(DISCOVERY, status=503))

    answer = client.post("/admin/logout/")

    assert (who(answer), f"{provider.issuer}/logout/?id_token_hint=" in answer.text) == ("", True)


def test_two_first_sign_ins_at_once_make_one_account(transactional_db, configure):
    configure(oidc_issuer="https://sso.example.com")
    together = threading.Barrier(4)

    def enter(subject):
        together.wait()
        try:
            return facade.SignIn().account_of(facade.Person(subject, "ana", {}, [])).username
        finally:
            connection.close()

    with ThreadPoolExecutor(4) as pool:
        one, same, two, other = pool.map(enter, ["one", "one", "two", "two"])
    assert (one, two) == (same, other)
    assert {one, two} == {"ana", "ana-2"}


def test_without_a_provider_nothing_offers_one(acme):
    assert "oidc" not in browser().get("/admin/login/").text
    assert {browser().get(f"/admin/oidc/{step}/").status_code for step in ("login", "callback")} == {404}


def test_with_passwords_off_none_works_and_their_sessions_end(provider, passwords_off, rf):
    User.objects.create_superuser("root", password="right")
    form, by_password, by_provider = {"username": "root", "password": "right"}, browser(), sign_in(provider)
    assert who(by_password.post("/admin/login/", form)) == "root"
    assert by_provider.client.get("/admin/password_change/").status_code == 403

    passwords_off()

    assert by_password.get("/admin/")["Location"].startswith("/admin/login/")
    refused = browser().post("/admin/login/", form)
    assert (who(refused), "turned off" in refused.text, 'type="password"' in refused.text) == (
        "",
        True,
        False,
    )
    assert authenticate(rf.post("/"), **form) is None
    assert who(by_provider) == who(sign_in(provider)) == "ana"


def test_the_last_superuser_must_be_one_who_can_still_sign_in(provider, passwords_off):
    root = User.objects.create_superuser("root", password="right")
    sign_in(provider)
    User.objects.update(is_superuser=True)
    ana = User.objects.get(username="ana")
    passwords_off()

    Accounts().keep_a_superuser_besides([root.pk])
    with pytest.raises(Refused, match="no superuser who can sign in"):
        Accounts().keep_a_superuser_besides([ana.pk])


def link_for(*name):
    return CliRunner().invoke(sign_in_link, name, catch_exceptions=False).stdout.strip().partition(":8000")[2]


def test_a_link_from_the_shell_signs_in_once_with_passwords_off(acme, passwords_off):
    User.objects.create_superuser("admin", password="right")
    passwords_off()
    link, client = link_for(), browser()

    previewed = client.get(link)
    assert (who(previewed), "Sign in as admin" in previewed.text) == ("", True)
    assert who(client.post(link)) == "admin"
    assert "password_change" not in client.get("/admin/").text
    assert client.get("/admin/password_change/").status_code == 403
    again = browser().post(link)
    assert (again.status_code, who(again), "has been used" in again.text) == (403, "", True)
    assert [one.action for one in Scheduler().audit(limit=2)] == ["account.link_used", "account.link_made"]


def test_a_link_that_is_cut_short_or_old_or_a_disabled_accounts_signs_nobody_in(acme, monkeypatch):
    User.objects.create_superuser("admin")
    good = link_for("Admin")
    monkeypatch.setattr(facade, "LINK_LIFE", timedelta(seconds=-1))

    for link in (good[:-1], "/admin/sign-in-link/", link_for()):
        assert browser().post(link).status_code == 403
    assert browser().get(good).status_code == 200
    User.objects.update(is_active=False)
    assert browser().post(good).status_code == 403
    with pytest.raises(Refused, match="is disabled"):
        link_for()
