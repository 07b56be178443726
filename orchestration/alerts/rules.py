"""Which destinations each event goes to."""

from collections import defaultdict
from collections.abc import Collection
from datetime import timedelta

from django.db.models import Q

from orchestration.alerts.destinations import languages_in, names_in
from orchestration.models.alerts import Event, threshold_of
from triggers.models import AlertRule
from triggers.specs import AlertSpec


class Rules:
    """Those of some companies and jobs, read in one query. A job gets its own and its company's."""

    def __init__(self, company_ids: Collection[int], job_ids: Collection[int]) -> None:
        self._specs: dict[tuple[int, int | None], list[AlertSpec]] = defaultdict(list)
        for rule in AlertRule.objects.filter(Q(company_id__in=company_ids, job=None) | Q(job_id__in=job_ids)):
            self._specs[rule.company_id, rule.job_id].append(rule.spec)

    def of(self, company_id: int, job_id: int | None) -> list[AlertSpec]:
        """The job's own come first."""
        owners = (job_id, None) if job_id else (None,)
        return [spec for key in owners for spec in self._specs.get((company_id, key), ())]

    def languages(self, company_id: int, subject_id: int, event: str) -> dict[str, str]:
        return languages_in(self.of(company_id, None if event == Event.EXECUTOR_OFFLINE else subject_id))

    def audience(
        self, company_id: int, subject_id: int, event: str, threshold: float, *, of_recovery: bool = False
    ) -> list[str]:
        specs = self.of(company_id, None if event == Event.EXECUTOR_OFFLINE else subject_id)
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
