"""Two people who edit one thing at once.

A form carries the definition that it was opened with. If the stored one differs by the time it is sent,
nothing is saved: the form comes back with both people's changes in it, below a list of each one's.
"""

from collections.abc import Callable
from typing import NamedTuple

from django.core import signing
from django.http import HttpRequest

from scheduler_project.console.pages import number, typed
from scheduler_project.console.scheduler import ConsoleScheduler
from scheduler_project.facade.audit import DifferenceView
from scheduler_project.facade.job_views import JobView
from triggers.differences import Definition, merged
from triggers.specs import Invalid


class Conflict(NamedTuple):
    """`theirs` is what changed meanwhile, and `mine` what saving `merged` would change now."""

    merged: Definition
    theirs: list[DifferenceView]
    mine: list[DifferenceView]


def conflict_of(
    opened: Definition,
    sent: Definition,
    stored: Definition,
    parse: Callable[[Definition], object],
    as_in_a_file: Callable[[Definition], Definition] = dict,
) -> Conflict:
    both = merged(opened, sent, stored)
    try:
        parse(as_in_a_file(both))
    except Invalid:  # Such as one's new command with the other's change of kind.
        both = sent
    now = as_in_a_file(stored)
    return Conflict(
        both,
        DifferenceView.between(as_in_a_file(opened), now),
        DifferenceView.between(now, as_in_a_file(both)),
    )


def opened_with(request: HttpRequest, stored: Definition) -> Definition:
    if "opened" not in request.POST:
        return stored
    try:
        opened: Definition = signing.loads(request.POST["opened"], salt=__name__)
    except signing.BadSignature:  # The secret key was replaced. All that is stored is then shown as changed.
        return {}
    return opened


def signed(opened: Definition) -> str:
    """For the form's hidden field `opened`."""
    return signing.dumps(opened, salt=__name__, compress=True)


def job_of(request: HttpRequest, scheduler: ConsoleScheduler, parameter: str = "name") -> JobView:
    """The job that the address names, even if it has been renamed since the form was opened."""
    name = request.GET.get(parameter) or typed(request, parameter)
    return scheduler.followed_job(name, number(typed(request, "job_id") or "0"))
