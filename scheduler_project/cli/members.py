"""`members` and `sign-in-link`: who has which role, and the way in that needs only the server's shell."""

from collections.abc import Callable, Sequence
from urllib.parse import urlencode

import click
from django.conf import settings

from executors.access import Actor
from scheduler_project.cli.caller import company_option, names_a_company
from scheduler_project.cli.options import Listing, json_option
from scheduler_project.cli.output import remark, say
from scheduler_project.cli.scope import Scope, print_of_each, scope_option
from scheduler_project.facade import Scheduler
from scheduler_project.facade.groups import GroupView
from scheduler_project.facade.sign_in import LINK_LIFE, SignIn
from scheduler_project.facade.tenancy import MemberView


@click.group(cls=Listing)
def members() -> None:
    """The roles of accounts, and of the identity provider's groups."""


def _whom_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        company_option,
        click.option(
            "--all-companies", is_flag=True, help="A group's role in every company, later ones too."
        ),
        click.option("--group", help="A group of the identity provider, in the same letter case."),
        click.option("--user", help="An account's name."),
    ):
        command = option(command)
    return command


@members.command("list")
@scope_option
@json_option
def list_members(scheduler: Scope, as_json: bool) -> None:
    """List the accounts and the groups that have a role in the company."""
    print_of_each(
        scheduler,
        _members_and_groups,
        as_json,
        ("kind", "name", "role", "in", "users"),
        _row,
        "Only superusers can enter. Give a role with `agenda members set`.",
    )


@members.command("set")
@_whom_options
@click.option("--role", required=True, help="viewer, operator or admin.")
@click.option(
    "--server-access/--no-server-access",
    default=None,
    help="An admin may define commands, requests and alert URLs. Default: as it was.",
)
def set_member(
    scheduler: Scheduler,
    user: str | None,
    group: str | None,
    all_companies: bool,
    role: str,
    server_access: bool | None,
) -> None:
    """Give a role to an account, or to everyone in a group."""
    name = _one_of(user, group, all_companies)
    if group is None:
        scheduler.set_member(name, role, server_access=server_access)
    else:
        for warning in scheduler.set_group(
            name, role, server_access=server_access, all_companies=all_companies
        ):
            remark(f"Warning: {warning}")
    say(f"Set the role of {name} in {_where(scheduler, all_companies)}.")


@members.command("remove")
@_whom_options
def remove_member(scheduler: Scheduler, user: str | None, group: str | None, all_companies: bool) -> None:
    """Take the role of an account, or of a group."""
    name = _one_of(user, group, all_companies)
    if group is None:
        scheduler.remove_member(name)
    else:
        scheduler.remove_group(name, all_companies=all_companies)
    say(f"Took the role of {name} in {_where(scheduler, all_companies)}.")


@click.command("sign-in-link")
@click.argument("user", default="admin")
def sign_in_link(user: str) -> None:
    """Print a link that signs USER in, by default admin. It needs no password and no identity provider."""
    token = SignIn(actor=Actor.local("cli")).make_link_token(user)
    remark(f"Open this within {LINK_LIFE.seconds // 60} minutes. It signs {user} in, once.")
    say(f"{settings.AGENDA.browser_url}/admin/sign-in-link/?{urlencode({'token': token})}")


def _one_of(user: str | None, group: str | None, all_companies: bool) -> str:
    if (user is None) == (group is None):
        raise click.UsageError("Give either --user or --group.")
    if all_companies and group is None:
        raise click.UsageError("Only a group can have a role in all companies.")
    if all_companies and names_a_company():
        raise click.UsageError("Give either --company or --all-companies.")
    return user or group or ""


def _members_and_groups(scheduler: Scheduler) -> list[MemberView | GroupView]:
    return [*scheduler.members(), *scheduler.groups()]


def _row(view: MemberView | GroupView) -> Sequence[object]:
    rights = view.role + (", server access" if view.server_access else "")
    if isinstance(view, MemberView):
        return "user", view.user, rights, "this company", None
    return "group", view.group, rights, "all companies" if view.all_companies else "this company", view.users


def _where(scheduler: Scheduler, all_companies: bool) -> str:
    return "all companies" if all_companies else scheduler.company
