"""`--all-companies`: the option, and how listings and changes are told with it and without it."""

from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from typing import Any, Protocol, TypeAlias, TypeVar

import click
from pydantic import BaseModel

from executors.errors import NotFound
from executors.slugs import DEFAULT
from scheduler_project.cli.caller import company_option, names_a_company
from scheduler_project.cli.output import print_json, print_table, remark
from scheduler_project.facade import Scheduler
from scheduler_project.facade.all_companies import AllCompanies
from scheduler_project.facade.all_companies.actions import Done

Scope: TypeAlias = Scheduler | AllCompanies

_MOST_NAMED = 3


class Owned(Protocol):
    @property
    def company(self) -> str | None: ...


V = TypeVar("V", bound=BaseModel)
W = TypeVar("W", bound=Owned)


def scope_option(command: Callable[..., None]) -> Callable[..., None]:
    """`--company` and `--all-companies`. The command's `scheduler` is a `Scope`."""

    @wraps(command)
    def in_scope(scheduler: Scheduler, all_companies: bool, **arguments: Any) -> None:
        if all_companies and names_a_company():
            raise click.UsageError("Give either --company or --all-companies.")
        command(scheduler=scheduler.all_companies() if all_companies else scheduler, **arguments)

    return company_option(click.option("--all-companies", is_flag=True, help="In every company.")(in_scope))


def scope_words(scope: Scope) -> str:
    """What to add to a suggested command, so that it is about the same companies."""
    return " --all-companies" if isinstance(scope, AllCompanies) else company_words(scope.company)


def company_words(slug: str) -> str:
    return "" if slug == DEFAULT else f" --company {slug}"


def print_listing(
    scope: Scope,
    views: Sequence[W],
    as_json: bool,
    columns: Sequence[str],
    row: Callable[[W], Sequence[object]],
    when_empty: str,
) -> None:
    """For views that name their company. Across companies, it is the first column."""
    if as_json:
        print_json(views)
    elif isinstance(scope, AllCompanies):
        print_table(("company", *columns), ((view.company, *row(view)) for view in views), when_empty)
    else:
        _print_of_one(scope, columns, [row(view) for view in views], when_empty)


def print_of_each(
    scope: Scope,
    read: Callable[[Scheduler], Iterable[V]],
    as_json: bool,
    columns: Sequence[str],
    row: Callable[[V], Sequence[object]],
    when_empty: str,
) -> list[V]:
    """For a list that only a `Scheduler` gives. Across companies, each view gains its `company`."""
    if not isinstance(scope, AllCompanies):
        views = list(read(scope))
        if as_json:
            print_json(views)
        else:
            _print_of_one(scope, columns, [row(view) for view in views], when_empty)
        return views
    found = _of_each(scope, read)
    if as_json:
        print_json(view.model_dump(mode="json") | {"company": slug} for slug, view in found)
    else:
        print_table(("company", *columns), ((slug, *row(view)) for slug, view in found), when_empty)
    return [view for _, view in found]


def _print_of_one(
    scheduler: Scheduler, columns: Sequence[str], rows: Sequence[Sequence[object]], when_empty: str
) -> None:
    """Whoever chose no company could take the default one's empty list for that of all."""
    print_table(columns, rows, when_empty)
    is_chosen = names_a_company() or click.get_current_context().params.get("shared")
    if not rows and not is_chosen and scheduler.all_companies().each(limit=2)[1:]:
        remark(f"That is in the company {DEFAULT} alone. Add --all-companies, or --company SLUG.")


def _of_each(scope: AllCompanies, read: Callable[[Scheduler], Iterable[V]]) -> list[tuple[str, V]]:
    """It passes over the companies that lack what `read` names, unless all do."""
    found: list[tuple[str, V]] = []
    each, missing = scope.each(), []
    for one in each:
        try:
            found += [(one.company, view) for view in read(one)]
        except NotFound as refusal:
            missing.append(refusal)
    if len(missing) == len(each):
        raise missing[0]
    return found


def tell_passed_over(done: Done[Any]) -> None:
    """The person at the terminal has every role, so only the job can be lacking."""
    if done.without_job:
        remark(f"Passed over {counted_companies(done.without_job)} without it: {some(done.without_job)}.")


def counted_companies(slugs: Sequence[str]) -> str:
    return "1 company" if len(slugs) == 1 else f"{len(slugs):,} companies"


def some(names: Sequence[str]) -> str:
    """The first few, and how many more there are."""
    if len(names) <= _MOST_NAMED + 1:
        return ", ".join(names)
    return f"{', '.join(names[:_MOST_NAMED])} and {len(names) - _MOST_NAMED:,} more"
