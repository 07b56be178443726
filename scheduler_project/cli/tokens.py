"""`tokens`: keys to the REST API."""

from collections.abc import Sequence

import click

from scheduler_project.cli.caller import company_option, local_time
from scheduler_project.cli.options import Listing, json_option
from scheduler_project.cli.output import print_json, remark, say
from scheduler_project.cli.scope import Scope, print_of_each, scope_option
from scheduler_project.facade import Scheduler
from scheduler_project.facade.tokens import TokenView
from triggers.schedules import parse_duration
from triggers.schedules.surprises import duration_surprises


@click.group(cls=Listing)
def tokens() -> None:
    """Keys to the REST API. Each is bound to a company and a role."""


@tokens.command("list")
@scope_option
@json_option
def list_tokens(scheduler: Scope, as_json: bool) -> None:
    """List the tokens that have not been revoked."""
    print_of_each(
        scheduler,
        Scheduler.tokens,
        as_json,
        ("name", "begins", "role", "made by", "expires", "last used"),
        _row,
        "There are no tokens. Make one with `agenda tokens create NAME`.",
    )


@tokens.command()
@click.argument("name")
@click.option("--role", default="viewer", show_default=True, help="viewer, operator or admin.")
@click.option(
    "--server-access", is_flag=True, help="An admin's may define commands, requests and alert URLs."
)
@click.option("--superuser", is_flag=True, help="It manages executors, and reaches every company.")
@click.option("--expires-in", metavar="DURATION", help="Such as 90d. Default: never.")
@company_option
@json_option
def create(
    scheduler: Scheduler,
    name: str,
    role: str,
    server_access: bool,
    superuser: bool,
    expires_in: str | None,
    as_json: bool,
) -> None:
    """Make a token, and print it alone on standard output. It cannot be shown again."""
    try:
        life = None if expires_in is None else parse_duration(expires_in)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--expires-in") from None
    for warning in duration_surprises(expires_in) if expires_in else ():
        remark(f"Warning: {warning}")
    made = scheduler.create_token(
        name, role, server_access=server_access, superuser=superuser, expires_in=life
    )
    if as_json:
        print_json(made)
    else:
        remark(f"Made {made.name} ({_rights(made)}). Keep it now: it cannot be shown again.")
        say(made.token)


@tokens.command()
@click.argument("name")
@company_option
def revoke(scheduler: Scheduler, name: str) -> None:
    """End a token at once, and those that were made through it."""
    scheduler.revoke_token(name)
    say(f"Revoked {name}.")


def _row(view: TokenView) -> Sequence[object]:
    expires, used = local_time(view.expires_at), local_time(view.last_used_at)
    return view.name, view.prefix, _rights(view), view.created_by, expires, used


def _rights(view: TokenView) -> str:
    if (now := view.rights) is None:
        return "none: expired" if view.state == "expired" else "none: its maker has no access"
    said = "superuser" if now.superuser else now.role + (", server access" if now.server_access else "")
    return f"{said} (reduced with its maker's rights)" if view.state == "reduced" else said
