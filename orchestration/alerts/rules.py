"""Which destinations each event goes to."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import timedelta

from django.db.models import Q

from orchestration.alerts.destinations import languages_in, names_in
from orchestration.models.alerts import Event, threshold_of
from triggers.models import AlertRule
from triggers.specs import AlertSpec


class Rules:
    """Those of some companies and jobs, and the shared ones, read in one query."""

    def __init__(self, company_ids: Collection[int], job_ids: Collection[int]) -> None:
        self._specs: dict[tuple[int | None, int | None], list[AlertSpec]] = defaultdict(list)
        owners = Q(company_id__in=company_ids, job=None) | Q(job_id__in=job_ids) | Q(company=None)
        for rule in AlertRule.objects.filter(owners):
            self._specs[rule.company_id, rule.job_id].append(rule.spec)
        self._shared = self._specs[None, None]

    def of(self, company_id: int, job_id: int) -> list[AlertSpec]:
        """All that cover the job: its own, its company's and the shared ones."""
        return [*self._own(company_id, job_id), *self._shared]

    def ask_about(self, company_id: int, subject_id: int, event: str, threshold: float) -> bool:
        specs = [*self._own(company_id, subject_id, event), *self._shared]
        return any(_wants(spec, event, threshold) for spec in specs)

    def audience(
        self, company_id: int, subject_id: int, event: str, threshold: float, *, of_recovery: bool = False
    ) -> list[str]:
        """The company's own destinations."""
        return _audience(self._own(company_id, subject_id, event), event, threshold, of_recovery)

    def languages(self, company_id: int, subject_id: int, event: str) -> dict[str, str]:
        return languages_in(self._own(company_id, subject_id, event))

    def shared_audience(self, event: str, threshold: float, *, of_recovery: bool = False) -> list[str]:
        return _audience(self._shared, event, threshold, of_recovery)

    def shared_languages(self) -> dict[str, str]:
        return languages_in(self._shared)

    def _own(self, company_id: int, subject_id: int, event: str = "") -> list[AlertSpec]:
        """The job's own come first."""
        owners = (None,) if event == Event.EXECUTOR_OFFLINE else (subject_id, None)
        return [spec for key in owners for spec in self._specs.get((company_id, key), ())]


def _audience(specs: Iterable[AlertSpec], event: str, threshold: float, of_recovery: bool) -> list[str]:
    return sorted(
        {
            name
            for spec in specs
            if _wants(spec, event, threshold) and (not of_recovery or "recovered" in spec.events)
            for name in names_in(spec)
        }
    )


def _wants(spec: AlertSpec, event: str, threshold: float) -> bool:
    if event == Event.RUNNING_LONG:
        return spec.running_longer_than == timedelta(seconds=threshold)
    if event == Event.NO_SUCCESS:
        return spec.no_success_for == timedelta(seconds=threshold)
    if event == Event.DEADLINE_MISSED:
        return spec.done_by is not None and threshold_of(spec.done_by) == threshold
    return event in spec.events
