"""`AllCompanies`: the facade over every company that an actor belongs to."""

from scheduler_project.facade.all_companies.actions import Actions
from scheduler_project.facade.all_companies.grid import Gridding
from scheduler_project.facade.all_companies.listings import Listings


class AllCompanies(Listings, Actions, Gridding):
    """What `Scheduler().all_companies()` gives. It lists and acts as a `Scheduler` does, in all of them.

    A change is made in all the companies that it concerns, or in none. It passes over those without the job,
    and those in which the actor's role is too low.
    """
