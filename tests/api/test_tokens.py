from datetime import timedelta

import pytest
from click.testing import CliRunner
from django.contrib.auth.models import User

from executors.access import Actor
from executors.clock import database_now
from executors.errors import Refused
from executors.models import Membership, Token
from orchestration.models import AuditEntry
from scheduler_project.cli.tokens import tokens
from scheduler_project.facade import Scheduler


def rights(call):
    response = call("GET", "/me")
    return response.json() if response.status_code == 200 else response.status_code


def test_the_command_makes_lists_and_revokes_and_only_a_digest_is_kept(caller):
    run = CliRunner().invoke
    text = run(tokens, ["create", "deploy", "--role", " Operator", "--expires-in", "90d"]).stdout.strip()
    call = caller(token=text)
    assert rights(call) == {
        "name": "token deploy",
        "company": "default",
        "role": "operator",
        "server_access": False,
        "superuser": False,
    }
    listed = run(tokens, ["list"]).stdout
    assert text[:12] in listed
    assert text[12:] not in f"{listed}{Token.objects.values()}{AuditEntry.objects.values()}"
    assert Scheduler().tokens()[0].last_used_at
    assert run(tokens, ["revoke", "DEPLOY"]).exit_code == 0
    assert (rights(call), Scheduler().tokens()) == (401, [])


def test_an_expired_token_is_refused(caller):
    call = caller(expires_in=timedelta(days=1))
    assert rights(call) != 401
    Token.objects.update(expires_at=database_now())
    assert rights(call) == 401


def test_a_token_loses_what_its_maker_loses_and_so_does_its_offspring(caller):
    user = User.objects.create(username="ana", is_superuser=True)
    Scheduler().set_member("ana", "admin", server_access=True)
    parent = caller(token=Scheduler(actor=Actor.of_user(user)).create_token("p", superuser=True).token)
    child = caller(token=parent("POST", "/tokens", {"name": "c", "superuser": True}).json()["token"])

    def both():
        [one] = {r if (r := rights(call)) == 401 else tuple(r.values())[2:] for call in (parent, child)}
        return one

    assert both() == ("admin", True, True)
    User.objects.update(is_superuser=False)
    assert both() == ("admin", True, False)
    Membership.objects.update(role="viewer", server_access=False)
    assert both() == ("viewer", False, False)
    User.objects.update(is_active=False)
    assert both() == 401
    User.objects.update(is_active=True)
    Membership.objects.all().delete()
    assert both() == 401


def test_a_superusers_ordinary_token_stays_in_its_company(caller, configure):
    configure(multi_tenant_enabled=True)
    Scheduler().add_company("other")
    maker = Scheduler(actor=Actor.of_user(User.objects.create(username="root", is_superuser=True)))
    ordinary = caller(token=maker.create_token("a", "admin").token)
    special = caller(token=maker.create_token("b", superuser=True).token)
    assert ordinary("GET", "/me", Agenda_Company="other").status_code == 404
    assert special("GET", "/me", Agenda_Company="other").json()["company"] == "other"


def test_a_token_made_through_another_ends_with_it(caller):
    made = Scheduler().create_token("parent", "admin", expires_in=timedelta(days=1))
    calls = [caller(token=made.token)]
    for name in ("child", "grandchild"):
        new = calls[-1]("POST", "/tokens", {"name": name, "role": "admin", "expires_in": "30d"})
        calls.append(caller(token=new.json()["token"]))
    assert {token.expires_at for token in Scheduler().tokens()} == {made.expires_at}
    Scheduler().revoke_token("parent")
    assert list(map(rights, calls)) == [401] * 3


@pytest.mark.parametrize(
    ("wrong", "complaint"),
    [
        ({"name": "TAKEN"}, "already a token"),
        ({"name": " "}, "cannot be empty"),
        ({"name": "x" * 101}, "at most 100"),
        ({"name": "a", "role": "root"}, "not a role"),
        ({"name": "a", "expires_in": timedelta(0)}, "longer than zero"),
    ],
)
def test_a_wrong_request_makes_none(db, wrong, complaint):
    Scheduler().create_token("taken")
    with pytest.raises(Refused, match=complaint):
        Scheduler().create_token(**wrong)
    assert Token.objects.count() == 1
