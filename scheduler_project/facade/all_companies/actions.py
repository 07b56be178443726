"""Changes in many companies. Each company's own `Scheduler` authorises, makes and audits its part."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from django.db.models import Count, QuerySet

from executors.clock import database_now
from executors.errors import Forbidden, NotFound, Refused, phrase
from executors.labels import code_or_label
from executors.models import Company, Role
from orchestration.alerts import silences
from orchestration.models import Execution
from orchestration.states import StatusName
from scheduler_project.facade.all_companies.scope import Scope
from scheduler_project.facade.approvals import Approvals
from scheduler_project.facade.core import View
from scheduler_project.facade.execution_views import ExecutionView
from scheduler_project.facade.history import with_status
from scheduler_project.facade.holds import HoldEnded, HoldView
from scheduler_project.facade.runs import Replayed
from scheduler_project.facade.silences import SilenceBegun, SilenceEnded
from triggers.specs import Invalid

if TYPE_CHECKING:
    from scheduler_project.facade import Scheduler

T = TypeVar("T")


class Done(View, Generic[T]):
    """What each company answered, by its slug, and which were passed over.

    `without_job` lack the job or its trigger. In those that are `not_allowed`, the actor's role is too low.
    """

    results: dict[str, T]
    without_job: list[str]
    not_allowed: list[str]


class Actions(Scope, Approvals):
    def pause(self, job: str | Iterable[str], *, trigger: str | int | None = None) -> Done[list[str]]:
        """Each company's result has the names of the jobs that this changed."""
        return self._with_jobs(job, lambda one, names: one.pause(names, trigger=trigger))

    def resume(self, job: str | Iterable[str], *, trigger: str | int | None = None) -> Done[list[str]]:
        return self._with_jobs(job, lambda one, names: one.resume(names, trigger=trigger))

    def run(self, job: str, params: Mapping[str, Any] | None = None, **options: Any) -> Done[ExecutionView]:
        """Takes the arguments of `Scheduler.run`."""
        return self._with_jobs(job, lambda one, names: one.run(names[0], params, **options))

    def cancel(self, job: str, *, key: str) -> Done[bool]:
        """A company's result is False if no one-off of that key was waiting there."""
        return self._in_each(lambda one: one.cancel(job, key=key))

    def hold(self, duration: timedelta | None = None) -> Done[HoldView]:
        """All end at the same instant."""
        since = database_now()
        return self._in_each(lambda one: one._hold(since, duration))  # noqa: SLF001

    def end_hold(self, *, skip_until: datetime | None = None) -> Done[HoldEnded]:
        """With `skip_until` it is refused unless every company is on hold."""
        return self._in_each(lambda one: one.end_hold(skip_until=skip_until))

    def silence(self, job: str | None = None, *, duration: timedelta, reason: str) -> Done[SilenceBegun]:
        """All end at the same instant, so that what is still broken then is one message."""
        terms = (database_now(), duration, silences.checked_terms(duration, reason))
        if job is None:
            return self._in_each(lambda one: one._silence(None, *terms))  # noqa: SLF001
        return self._with_jobs(job, lambda one, names: one._silence(names[0], *terms))  # noqa: SLF001

    def end_silence(self, job: str | None = None) -> Done[SilenceEnded]:
        if job is None:
            return self._in_each(lambda one: one.end_silence())
        return self._with_jobs(job, lambda one, names: one.end_silence(names[0]))

    def replay(self, *execution_ids: int) -> list[ExecutionView]:
        with self._changing():
            return [view for one, ids in self._owners(execution_ids) for view in one.replay(*ids)]

    def dismiss(self, *execution_ids: int) -> int:
        with self._changing():
            return sum(one.dismiss(*ids) for one, ids in self._owners(execution_ids))

    def replay_dead_letters(
        self,
        job: str | None = None,
        *,
        status: StatusName | Sequence[StatusName] = (),
        limit: int | None = None,
    ) -> Replayed:
        """Company by company, each committed as it is done. Those that the actor may not are passed over."""
        if limit is not None and limit < 1:
            raise Refused(phrase("The limit must be 1 or more."))
        self._allowed(list(self._own_companies()), Role.OPERATOR)
        dead = self._selection(job).rows if job else self._executions()
        dead = with_status(dead.filter(dead_letter=True), [status] if isinstance(status, str) else status)
        replayed = passed_over = remaining = 0
        for company, count in self._counts_by_company(dead):
            if not self._has(Role.OPERATOR, company.pk):
                passed_over += count
            elif replayed == limit:
                remaining += count
            else:
                room = limit and limit - replayed
                done = self._scheduler_of(company).replay_dead_letters(job, status=status, limit=room)
                replayed += done.replayed
                passed_over += done.passed_over
                remaining += done.remaining
        return Replayed(replayed=replayed, passed_over=passed_over, remaining=remaining)

    def stop(self, execution_id: int) -> ExecutionView:
        [(one, _)] = self._owners([execution_id])
        return one.stop(execution_id)

    def approve(self, execution_id: int, comment: str = "") -> ExecutionView:
        [(one, _)] = self._owners([execution_id])
        return one.approve(execution_id, comment)

    def reject(self, execution_id: int, comment: str = "") -> ExecutionView:
        [(one, _)] = self._owners([execution_id])
        return one.reject(execution_id, comment)

    def _with_jobs(self, job: str | Iterable[str], act: Callable[["Scheduler", list[str]], T]) -> Done[T]:
        """`act` is given the names of those of the jobs that the company has."""
        names: dict[str, list[str]] = defaultdict(list)
        for typed in [job] if isinstance(job, str) else job:
            for slug, name in self._jobs_named(typed).values_list("company__slug", "name"):
                names[slug].append(name)
        return self._in_each(lambda one: act(one, names[one.company]), among=names)

    def _in_each(self, act: Callable[["Scheduler"], T], *, among: Collection[str] | None = None) -> Done[T]:
        """In one transaction. `among` has the slugs of the companies with the job, if it is about one."""
        companies = list(self._own_companies())
        concerned = [company for company in companies if among is None or company.slug in among]
        results: dict[str, T] = {}
        missing: list[NotFound] = []
        with self._changing():
            # By id, as whoever else locks several companies does.
            for company in sorted(self._allowed(concerned, Role.OPERATOR), key=lambda company: company.pk):
                try:
                    results[company.slug] = act(self._scheduler_of(company))
                except NotFound as refusal:
                    missing.append(refusal)
                except Invalid:  # It is about what was asked, and so the same in every company.
                    raise
                except Refused as refusal:
                    told = phrase(
                        "{reason} That was in {company}, and no company was changed.",
                        reason=refusal,
                        company=company.slug,
                    )
                    raise type(refusal)(told) from None
        if missing and not results:
            raise missing[0]
        barred = {company.slug for company in concerned if not self._has(Role.OPERATOR, company.pk)}
        return Done.model_construct(
            results=dict(sorted(results.items())),
            without_job=[one.slug for one in companies if one.slug not in results and one.slug not in barred],
            not_allowed=sorted(barred),
        )

    def _allowed(self, companies: list[Company], role: Role) -> list[Company]:
        if allowed := [company for company in companies if self._has(role, company.pk)]:
            return allowed
        raise Forbidden(
            phrase(
                "This needs the role {needed}, which you have in none of the companies that it concerns.",
                needed=code_or_label(role),
            )
        )

    def _owners(self, execution_ids: Iterable[int]) -> list[tuple["Scheduler", list[int]]]:
        ids: dict[int, list[int]] = defaultdict(list)
        for key in sorted(set(execution_ids)):
            ids[self._execution(key).company_id].append(key)
        companies = self._own_companies().filter(pk__in=ids).order_by("id")
        return [(self._scheduler_of(company), ids[company.pk]) for company in companies]

    def _counts_by_company(self, rows: QuerySet[Execution]) -> list[tuple[Company, int]]:
        counts = dict(rows.order_by().values_list("company_id").annotate(Count("id")))
        return [(company, counts[company.pk]) for company in self._own_companies().filter(pk__in=counts)]
