"""Where jobs would run now, and where they would run without one of the servers."""

import json
from collections.abc import Sequence
from functools import cache
from typing import Self

from django.db.models import TextField
from django.db.models.functions import Cast
from django.utils.translation import gettext as _

from executors.clock import database_now
from executors.models import Company
from executors.roster import Roster
from orchestration.scheduling.routing import Obstacle, Route, obstacle_of, route
from orchestration.states import Routing
from scheduler_project.facade.cluster import Cluster
from scheduler_project.facade.core import View
from triggers import catalog
from triggers.catalog import step_rows
from triggers.models import Job, Kind, Trigger, handler_of


class Step(View):
    """One place that routing could send the job to: a tag or, with no tag, the company's primary."""

    tag: str | None
    executor: str | None
    chosen: bool
    why: str


class Explanation(View):
    """`trigger` is None for the job's own tags. With no `executor`, its executions would wait."""

    job: str
    trigger: str | None
    executor: str | None
    tag: str | None
    routing: str
    why: str
    steps: list[Step]
    # That executor only takes the run through its gates. Each of the job's steps is routed by itself.
    has_steps: bool = False


class Move(View):
    """A job that runs on an executor now, and where it would go. With no `to` it would be stranded.

    For a step, `job` is JOB/STEP and `step_of` is that JOB.
    """

    company: str
    job: str
    step_of: str | None
    to: str | None
    tag: str | None

    @classmethod
    def of(cls, company: str, job: str, step_of: str | None, after: Route) -> Self:
        return cls(
            company=company,
            job=job,
            step_of=step_of,
            to=after.executor.name if after.executor else None,
            tag=after.tag or None,
        )


class Explaining(Cluster):
    def explain(self, job: str, *, without: str | None = None) -> list[Explanation]:
        """For the job's own tags, and then for each trigger that has others, or each step as JOB/STEP."""
        found = catalog.find_job(self._company, job)
        roster = Roster.load(database_now(), [found.company_id])
        roster = roster.without(self._executor(without).pk) if without else roster.settled()
        own = [
            (trigger.name or f"#{trigger.position + 1}", trigger.tags)
            for trigger in found.triggers.all()
            if trigger.tags
        ]
        with self._in_own_language():
            return [
                *(_explain(roster, found, trigger, tags) for trigger, tags in [(None, found.tags), *own]),
                *(_explain(roster, step, None, step.tags) for step in step_rows.current([found.pk])),
            ]

    def placements(self, jobs: Sequence[str]) -> dict[str, Explanation]:
        """`explain` for many jobs at once, by their exact names and for their own tags only."""
        roster = Roster.load(database_now(), [self._company.pk]).settled()
        with self._in_own_language():
            return {
                job.name: _explain(roster, job, None, job.tags)
                for job in self._company.jobs.filter(name__in=jobs)
            }

    def moves_without(self, executor: str) -> list[Move]:
        """What its maintenance would do, in the companies that the actor sees: stranded first."""
        gone = self._executor(executor).pk
        companies = (
            Company.objects.values_list("id", flat=True) if self.actor.superuser else [self._company.pk]
        )
        before = Roster.load(database_now(), list(companies)).settled()
        after = before.without(gone)
        jobs = Job.with_steps.filter(company_id__in=before.companies, retired_at=None, for_handler=False)
        triggers = Trigger.objects.filter(job__in=jobs).exclude(tags=[]).order_by()
        # As text, so that each different list is decoded once.
        tags = Cast("tags", TextField())

        @cache
        def routes(company_id: int, tags: str, fallback: bool, handler: str) -> tuple[Route, Route]:
            facts = (company_id, json.loads(tags), fallback, handler)
            return route(before, *facts), route(after, *facts)

        moves = {}
        for name, step_of, company_id, *facts in (
            *jobs.order_by().values_list(
                "name", "parent__name", "company_id", tags, "fallback_to_primary", handler_of()
            ),
            *triggers.values_list(
                *("job__name", "job__parent__name", "job__company_id"),
                *(tags, "job__fallback_to_primary", handler_of("job__")),
            ),
        ):
            current, instead = routes(company_id, *facts)
            if current.executor and current.executor.id == gone:
                moves[company_id, name, instead.queue] = Move.of(
                    before.companies[company_id].slug, name, step_of, instead
                )
        return sorted(moves.values(), key=lambda move: (move.to is not None, move.company, move.job))


def _explain(roster: Roster, job: Job, trigger: str | None, tags: Sequence[str]) -> Explanation:
    chosen = route(roster, job.company_id, tags, job.fallback_to_primary, job.handler)
    return Explanation(
        job=job.name,
        trigger=trigger,
        executor=chosen.executor.name if chosen.executor else None,
        tag=chosen.tag or None,
        routing=chosen.why.value,
        why=str(chosen.why.label),
        steps=_steps(roster, job, tags, chosen) if roster.ha else [],
        has_steps=job.kind == Kind.STEPS,
    )


def _steps(roster: Roster, job: Job, tags: Sequence[str], chosen: Route) -> list[Step]:
    company = roster.companies[job.company_id]
    steps = []
    for index, tag in enumerate([*tags, None]):
        bound = company.tags.get(tag.casefold()) if tag else None
        executor = roster.executors.get(
            (bound and bound.executor_id) or 0 if tag else company.primary_id or 0
        )
        is_chosen = chosen.why != Routing.NOWHERE and index == len(chosen.passed)
        lacks_it = executor and not roster.has_handler(executor, job.handler, company)
        if is_chosen:
            why = str(Obstacle.NO_HANDLER.label) if lacks_it else _("available")
        elif tag is None and tags and not job.fallback_to_primary:
            why = _("the job does not fall back to the primary")
        elif tag is None and executor is None:
            why = _("the company has no primary")
        elif obstacle := obstacle_of(executor, company):
            why = str(obstacle.label)
        elif lacks_it:
            why = str(Obstacle.NO_HANDLER.label)
        else:
            why = _("available, but not needed")
        steps.append(Step(tag=tag, executor=executor.name if executor else None, chosen=is_chosen, why=why))
    return steps
