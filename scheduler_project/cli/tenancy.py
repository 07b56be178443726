"""`companies` and `secrets`."""

import sys

import click

from executors.secrets import LONGEST_VALUE
from scheduler_project.cli.caller import company_option, local_scheduler, local_time, shared_option
from scheduler_project.cli.options import Listing, json_option
from scheduler_project.cli.output import counted, print_json, print_table, remark, say
from scheduler_project.cli.scope import Scope, print_of_each, scope_option
from scheduler_project.cli.waiting import failing_on_timeout, tell_runs_left, timeout_option
from scheduler_project.facade import Scheduler
from scheduler_project.facade.company_deletion import CompanyDeletion

_shared_option = shared_option("The shared secrets, which hold the URLs of shared alert rules.")


@click.group(cls=Listing)
def companies() -> None:
    """The tenants. Each has its own jobs, history and secrets."""


@companies.command("list")
@json_option
def list_companies(as_json: bool) -> None:
    """List the companies."""
    views = local_scheduler().companies()
    if as_json:
        print_json(views)
        return
    rows = ((view.slug, view.name, view.primary, view.concurrency) for view in views)
    print_table(("slug", "name", "primary", "concurrency"), rows, "There are no companies.")


@companies.command()
@click.argument("slug")
@click.option("--name", default="", help="The name that screens show.")
def add(slug: str, name: str) -> None:
    """Add a company. Needs multi_tenant_enabled."""
    local_scheduler().add_company(slug, name)
    say(f"Added {slug}.")


@companies.command("delete")
@click.argument("slug")
@click.option("--yes", is_flag=True, help="Do it. Without this it only says what would go, and exits 1.")
@timeout_option
@json_option
def delete_company(slug: str, yes: bool, timeout: float | None, as_json: bool) -> None:
    """Put a company on hold, wait for its runs, and remove it with all that it has. There is no way back.

    If it is cut short, run it again. While it still waits, `agenda hold off --company SLUG` keeps it.
    """
    told: list[CompanyDeletion] = []

    def tell(state: CompanyDeletion) -> None:
        if not told:
            _tell_contents(state)
        told.append(state)
        if state.runs_left:
            tell_runs_left(state.runs_left)
        elif state.deleted and not state.removed:
            remark("It has no run left. Removing it.")

    with failing_on_timeout():
        state = local_scheduler().delete_company(slug, dry_run=not yes, timeout=timeout, on_progress=tell)
    if as_json:
        print_json(state)
    if not yes:
        _tell_contents(state)
        if state.runs_left:
            remark(f"It would first wait for {counted(state.runs_left, 'run')} to end.")
        raise click.ClickException("Nothing has changed. Add --yes to delete it.")
    if not as_json:
        say(f"Deleted {state.company}.")


def _tell_contents(state: CompanyDeletion) -> None:
    named = f"{state.company} ({state.name})" if state.name else state.company
    kinds = [f"{kind.replace('_', ' ')}: {count:,}" for kind, count in state.contents.items() if count]
    remark(f"This removes {named} for good{', with its' if kinds else '.'}")
    for kind in kinds:
        remark(f"  {kind}")


@companies.command()
@click.argument("slug")
@click.argument("limit")
def concurrency(slug: str, limit: str) -> None:
    """Let a company have at most LIMIT runs at once in the whole cluster. `none` lifts the limit."""
    runs = None if limit.strip().lower() == "none" else click.INT(limit)
    scheduler = local_scheduler(slug)
    scheduler.set_concurrency(runs)
    slug = scheduler.company
    say(f"{slug} has no limit." if runs is None else f"{slug} has at most {counted(runs, 'run')} at once.")


@click.group(cls=Listing)
def secrets() -> None:
    """Values that jobs are handed, and that nothing ever shows."""


@secrets.command("list")
@scope_option
@_shared_option
@json_option
def list_secrets(scheduler: Scope, shared: bool, as_json: bool) -> None:
    """List the secrets' names."""
    print_of_each(
        scheduler,
        Scheduler.shared_secrets if shared else Scheduler.secrets,
        as_json,
        ("name", "kind", "changed"),
        lambda v: (v.name, "connection" if v.is_connection else "secret", local_time(v.updated_at)),
        "There are no secrets. Add one with `agenda secrets set NAME`.",
    )


# Whatever else is given is refused here, since click's own error would quote it.
@secrets.command("set", context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
@click.argument("name")
@click.option(
    "--connection/--no-connection",
    default=None,
    help="It is a server's URL, which /readyz/tenant/:id probes. Default: as it was.",
)
@company_option
@_shared_option
def set_secret(scheduler: Scheduler, name: str, shared: bool, connection: bool | None) -> None:
    """Set a secret. The value comes from a prompt, or from standard input without its last line end."""
    if click.get_current_context().args or "=" in name:
        raise click.UsageError(
            "Give only the name. A value among the arguments shows in `ps` and in the shell's history: "
            "type it at the prompt, or pipe it in."
        )
    if shared and connection:
        raise click.UsageError("A connection belongs to a company, so it cannot be --shared.")
    if shared:
        scheduler.set_shared_secret(name, _read_value())
    else:
        scheduler.set_secret(name, _read_value(), connection=connection)
    say(f"Set {name}.")


@secrets.command("delete")
@click.argument("name")
@company_option
@_shared_option
def delete_secret(scheduler: Scheduler, name: str, shared: bool) -> None:
    """Delete a secret. The jobs that name it fail from then on."""
    (scheduler.delete_shared_secret if shared else scheduler.delete_secret)(name)
    say(f"Deleted {name}.")


@secrets.command()
@click.option("--check", is_flag=True, help="Only say what is left to do, and exit 1 if anything is.")
@json_option
def rekey(check: bool, as_json: bool) -> None:
    """Encrypt every company's secrets with the current secret_key, so that old_secret_keys can go.

    Every running server must have that secret_key first.
    """
    result = local_scheduler().rekey_secrets(check=check)
    if as_json:
        print_json(result)
    elif not check:
        say(f"Encrypted {counted(result.rekeyed, 'secret')} with the current key.")
    if result.servers_behind:
        remark(f"Not yet on this secret_key: {', '.join(result.servers_behind)}.")
    if result.under_old_keys:
        remark(
            f"Still under an old key: {counted(result.under_old_keys, 'secret')}. Run `agenda secrets rekey`."
        )
    for label in result.unreadable:
        remark(f"No key here reads {label}. Add its key to old_secret_keys, set it again, or delete it.")
    if not result.done:
        sys.exit(1)
    if not as_json:
        say("Nothing needs an old key. You can remove old_secret_keys.")


def _read_value() -> str:
    if sys.stdin.isatty():
        return str(click.prompt("Value", hide_input=True, err=True))
    most = 4 * (LONGEST_VALUE + 2)  # In bytes, so that whatever is cut here is refused as too long.
    value = sys.stdin.buffer.read(most).decode("utf-8-sig", "surrogateescape")
    return value.removesuffix("\n").removesuffix("\r")
