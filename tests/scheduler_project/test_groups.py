"""Roles for the identity provider's groups: by the facade, the job file and the command line."""

import json

import pytest
from click.testing import CliRunner
from django.contrib.auth.models import User

from executors.access import Actor, Grant
from executors.errors import Forbidden, NotFound, Refused, Stale
from scheduler_project import Scheduler
from scheduler_project.cli.members import members
from scheduler_project.facade.sign_in import Person, SignIn
from triggers import jobfile
from triggers.specs import Invalid


@pytest.fixture
def acme(db, configure):
    configure(multi_tenant_enabled=True, oidc_issuer="https://sso.example.com")
    Scheduler().add_company("acme")
    return Scheduler("acme")


def as_person(name, *groups, company="acme"):
    return Scheduler(company, actor=Actor.of_user(SignIn().account_of(Person(name, name, {}, list(groups)))))


def listed(scheduler):
    return [(one.group, one.role, one.server_access, one.all_companies) for one in scheduler.groups()]


def test_a_person_has_the_most_that_their_name_and_their_groups_give(acme):
    acme.set_group(" Operações ", "ADMIN")
    acme.set_group("staff", "viewer", server_access=True, all_companies=True)
    as_person("ana")
    acme.set_member("ana", "operator")

    assert as_person("ana", "staff", "Operações").grant == Grant("admin", True)
    assert as_person("ana", "staff", "operações").grant == Grant("operator", True)
    assert as_person("ana", "staff", "Operações", company="default").grant == Grant("viewer", True)

    acme.remove_group("staff", all_companies=True)
    assert list(Actor.of_user(User.objects.get()).grants.values()) == [Grant("admin", False)]


def test_only_a_superuser_sees_who_is_in_a_group(acme):
    acme.set_group("leads", "admin")

    assert [one.users for one in as_person("ana", "leads").groups()] == [None]
    assert [one.users for one in acme.groups()] == [["ana"]]


def test_server_access_and_all_companies_are_a_superusers_to_give(acme):
    acme.set_group("leads", "admin", server_access=True)
    acme.set_group("dba", "admin", server_access=True)
    acme.set_group("staff", "viewer", all_companies=True)
    ana, before = as_person("ana", "leads"), listed(acme)
    exported = jobfile.dump(ana.export())

    for change in (
        lambda: ana.set_group("new", "admin", server_access=True),
        lambda: ana.set_group("dba", "admin", server_access=False),
        lambda: ana.set_group("staff", "admin", all_companies=True),
        lambda: ana.remove_group("staff", all_companies=True),
        lambda: ana.apply(exported.replace("dba", "new")),
    ):
        with pytest.raises(Forbidden):
            change()
    with pytest.raises(NotFound, match="in all companies, and not in one"):
        ana.remove_group("staff")
    assert listed(acme) == before

    assert ana.apply(exported).changes == ()
    ana.set_group("dba", "viewer")
    assert listed(acme)[0] == ("dba", "viewer", True, False)


def test_a_companys_last_admins_cannot_be_taken_from_it_by_name_or_by_group(acme):
    acme.set_group("leads", "admin")
    acme.set_group("empty", "admin")
    ana = as_person("ana", "leads")

    for change in (
        lambda: ana.remove_group("leads"),
        lambda: ana.set_group("leads", "viewer"),
        lambda: ana.apply("members: []"),
        lambda: ana.apply("jobs: []", prune=True),
    ):
        with pytest.raises(Refused, match="would leave acme with no admin"):
            change()

    ana.set_member("ana", "admin")
    ana.remove_member("ana")
    ana.set_member("ana", "admin")
    ana.remove_group("leads")
    with pytest.raises(Refused, match="ana is the only admin"):
        ana.remove_member("ana")


def test_a_files_members_replace_the_groups_and_leave_the_accounts(acme):
    as_person("ana")
    acme.set_member("ana", "viewer")
    acme.set_group("old", "viewer")
    acme.set_group("oncall", "viewer")
    file = "Members:\n- {group: oncall, role: Operator}\n- {group: 007, role: admin, server access: yes}\n"

    planned = acme.apply(file, dry_run=True).changes
    assert [(one.action, one.kind, one.name) for one in planned] == [
        *(("deleted", "group", "old"), ("updated", "group", "oncall"), ("created", "group", "007"))
    ]
    assert len(listed(acme)) == 2
    assert acme.apply(file).changes == planned
    assert listed(acme) == [("007", "admin", True, False), ("oncall", "operator", False, False)]
    assert [(one.key, one.before, one.after) for one in acme.audit(limit=2)[1].differences] == [
        ("role", "viewer", "operator")
    ]

    assert acme.apply(jobfile.dump(acme.export()), prune=True).changes == ()
    assert acme.apply("jobs: []").changes == ()
    acme.apply("jobs: []", prune=True)
    assert (listed(acme), [one.user for one in acme.members()]) == ([], ["ana"])


def test_a_file_gives_roles_in_one_company_and_in_all(acme):
    file = """
    shared: {members: [{group: oncall, role: operator}]}
    companies: {acme: {members: [{group: leads, role: admin}]}, globex: {}}
    """
    vendor = Scheduler()
    vendor.apply(file, dry_run=True)
    assert listed(acme) == []

    changes = vendor.apply(file).changes
    assert [(one.name, one.company) for one in changes if one.kind == "group"] == [
        ("oncall", None),
        ("leads", "acme"),
    ]
    assert listed(acme) == [("leads", "admin", False, False), ("oncall", "operator", False, True)]
    assert as_person("ana", "oncall", "leads", company="globex").grant == Grant("operator")
    assert [one.details for one in vendor.audit() if one.subject == "oncall"] == [{"all_companies": True}]
    exported = jobfile.dump(vendor.all_companies().export())
    assert vendor.apply(file, prune=True).changes == vendor.apply(exported, prune=True).changes == ()
    assert "oncall" in exported
    with pytest.raises(Forbidden):
        as_person("ana", "leads").apply("shared: {members: [{group: leads, role: admin}]}")

    vendor.apply("companies: {globex: {}}", prune=True)
    vendor.apply("shared: {}")
    assert len(listed(acme)) == 2
    vendor.apply("shared: {}", prune=True)
    assert listed(acme) == [("leads", "admin", False, False)]


@pytest.mark.parametrize(
    ("entries", "said"),
    [
        ("- {group: a, role: viewer}\n- {group: a, role: admin}", r"(?s)line 3.*given twice"),
        ("- {group: a, role: superuser}", "viewer, operator"),
        ("- {group: a}", "role"),
        ("- {group: ' ', role: viewer}", "cannot be empty"),
        ("- {user: ana, role: viewer}", "only to groups"),
        ("- oncall", "as in {group: oncall"),
    ],
)
def test_a_wrong_member_is_refused_with_its_place(acme, entries, said):
    with pytest.raises(Invalid, match=said):
        acme.apply(f"members:\n{entries}")


def test_a_stale_save_overwrites_nothing(acme):
    acme.set_group("oncall", "viewer", if_revision="none")
    [seen] = acme.groups()
    acme.set_group("oncall", "operator", if_revision=seen.revision)

    for revision in (seen.revision, "none"):
        with pytest.raises(Stale):
            acme.set_group("oncall", "admin", if_revision=revision)


def test_the_command_line_gives_lists_and_takes_roles(acme, configure):
    def agenda(line):
        return CliRunner().invoke(members, line.split(), catch_exceptions=False)

    as_person("ana", "staff")
    agenda("set --user ANA --role admin --server-access --company acme")
    agenda("set --group staff --role viewer --all-companies")

    assert [line.split() for line in agenda("--company acme").stdout.splitlines()[1:]] == [
        ["user", "ana", "admin,", "server", "access", "this", "company", "-"],
        ["group", "staff", "viewer", "all", "companies", "ana"],
    ]
    for wrong in (
        "",
        "--user a --group b",
        "--user ana --all-companies",
        "--group a --all-companies --company acme",
    ):
        assert agenda(f"remove {wrong}").exit_code == 2
    agenda("remove --user ana --company acme")
    agenda("remove --group staff --all-companies")
    assert json.loads(agenda("list --company acme --json").stdout) == []

    configure(oidc_issuer="")
    assert "only where oidc_issuer is set" in agenda("set --group staff --role viewer").stderr
