"""Alert rules, what has been sent, and test messages."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from typing import Any

from django.db.models import F, Q, QuerySet
from pydantic import field_serializer

from executors.errors import Refused, phrase
from executors.models import Company, Role
from health.phrases import versions_of, with_versions
from orchestration.alerts import destinations, messages
from orchestration.alerts.destinations import Message
from orchestration.models.alerts import Delivery, DeliveryStatus, Event, error_columns
from orchestration.runtime.connection_pool import give_back
from scheduler_project.facade.core import View, Worded
from scheduler_project.facade.definitions import Definitions, faults_within
from scheduler_project.facade.job_views import ApplyResult
from scheduler_project.facade.revisions import ABSENT, require_revision, revision_of
from triggers import catalog
from triggers.catalog.alerts import SHARED
from triggers.catalog.batches import batches
from triggers.differences import Definition
from triggers.models import AlertRule
from triggers.specs import AlertSpec, Document, JobSpec

LONGEST_PAGE = 1000
MOST_TESTS_A_MINUTE = 30


class AlertView(View):
    """One rule; with no `job`, the company's. `destinations` are addresses and secrets' names, never URLs.

    `problems` say why some of them can get nothing, such as that no mail server is set. Show them.
    `services` has the service and host behind each secret's name.
    `revision` is that of all the rules that are saved together with it: its job's, or the company's.
    """

    id: int
    job: str | None
    destinations: list[str]
    services: dict[str, str]
    problems: list[Worded]
    spec: AlertSpec
    revision: str

    @property
    def described(self) -> list[tuple[str, str | None]]:
        return [(name, self.services.get(name)) for name in self.destinations]

    @field_serializer("spec", when_used="json")
    def _as_in_a_file(self, spec: AlertSpec) -> dict[str, Any]:
        return spec.model_dump(mode="json", exclude_none=True)


class DeliveryView(View):
    """`subject` is the job or executor. `status` is PENDING (also between tries), SENT or FAILED.

    `service` is the service and host that the destination's secret names now.
    `companies` is set only for a shared rule: the slugs of those that the message tells of.
    """

    id: int
    created_at: datetime
    event: str
    subject: str
    execution_id: int | None
    destination: str
    title: str
    body: str
    status: str
    attempts: int
    error: Worded
    next_attempt_at: datetime | None
    sent_at: datetime | None
    service: str | None = None
    companies: list[str] | None = None


class Alerts(Definitions):
    def alerts(
        self, job: str | None = None, *, after: int | None = None, limit: int | None = None
    ) -> list[AlertView]:
        """Every rule, or one job's own, by id. For the next page, give the last one's id as `after`."""
        _check_limit(limit)
        rules = self._company.alert_rules.filter(pk__gt=after or 0)
        rules = rules.filter(job=catalog.find_job(self._company, job)) if job else rules
        return self._rule_views(self._company, rules[:limit])

    def save_alerts(
        self,
        rules: Sequence[AlertSpec | Mapping[str, Any]],
        *,
        job: str | None = None,
        if_revision: str | None = None,
    ) -> ApplyResult:
        """Replace all the company-wide rules, or all of one job's. An empty list removes them.

        A new URL or secret among the destinations needs server access. Faults' paths start at the rules.
        """
        with self._defining(Role.ADMIN) as now, faults_within("alerts"), faults_within("jobs", 0):
            owner = None if job is None else catalog.find_job(self._company, job)
            key = owner.pk if owner else None
            require_revision(
                if_revision, self._rules_of(self._company, {key}).get(key), phrase("The list of alert rules")
            )
            if owner is None:
                return self._define(Document.parse({"alerts": rules}), now)
            spec = catalog.spec_of(owner)
            wanted = JobSpec.parse({"name": spec.name, "python": spec.name, "alerts": rules}).alerts
            return self._define(
                Document.model_construct(jobs=(spec.model_copy(update={"alerts": wanted}),)), now
            )

    def deliveries(
        self, *, status: str | None = None, limit: int = 50, before: int | None = None
    ) -> list[DeliveryView]:
        """Newest first. For the next page, give the last one's id as `before`."""
        return self._deliveries_of(self._company, status, limit, before)

    def test_alert(self, destination: str | None = None) -> list[DeliveryView]:
        """Send a test now, from this process, to one of the rules' `destinations` or to them all.

        It waits for the answers, for up to half a minute. Each comes back SENT, or FAILED with its error.
        """
        test = messages.test(self.company, self.actor.name)
        with self._defining(Role.OPERATOR) as now:
            rows = self._note_tests(self._company, test, destination, now)
        return self._send_tests(self._company, test, rows)

    # Below, an `owner` of None stands for the shared rules.

    def _rule_views(self, owner: Company | None, rules: QuerySet[AlertRule]) -> list[AlertView]:
        rows = list(rules.annotate(job_name=F("job__name")))
        named = {row.pk: destinations.names_in(row.spec) for row in rows}
        everyone = {name for own in named.values() for name in own}
        problems = destinations.problems(owner, everyone)
        services = destinations.descriptions(owner, everyone)
        revisions = {
            job_id: revision_of(own)
            for job_id, own in self._rules_of(owner, {r.job_id for r in rows}).items()
        }
        return [
            AlertView(
                id=row.pk,
                job=row.job_name,
                destinations=named[row.pk],
                services={name: services[name] for name in named[row.pk] if name in services},
                problems=list(dict.fromkeys(problems[name] for name in named[row.pk] if name in problems)),
                spec=row.spec,
                revision=revisions.get(row.job_id, ABSENT),
            )
            for row in rows
        ]

    def _deliveries_of(
        self, owner: Company | None, status: str | None, limit: int, before: int | None
    ) -> list[DeliveryView]:
        _check_limit(limit)
        rows = Delivery.objects.filter(company=owner).order_by("-id")
        if status:
            if (wanted := status.strip().upper()) not in DeliveryStatus.values:
                raise Refused(
                    phrase(
                        "{status!r} is not a status. Use {known}.",
                        status=status[:40],
                        known=", ".join(DeliveryStatus.values),
                    )
                )
            rows = rows.filter(status=wanted)
        rows = rows if before is None else rows.filter(pk__lt=before)
        return self._delivery_views(owner, list(rows[:limit]))

    def _note_tests(
        self, owner: Company | None, test: Message, destination: str | None, now: datetime
    ) -> list[Delivery]:
        languages = destinations.languages_of(owner)
        rows = Delivery.objects.bulk_create(
            Delivery(
                company=owner,
                destination=name,
                subject=owner.slug if owner else SHARED,
                status=DeliveryStatus.FAILED,
                **error_columns(phrase("No answer was recorded.")),
                attempts=1,
                created_at=now,
                **test.in_language(languages[name])._asdict(),
            )
            for name in self._to_test(owner, destination, now)
        )
        for row in rows:
            self._audit("alert.tested", row.destination, shared=owner is None)
        return rows

    def _send_tests(self, owner: Company | None, test: Message, rows: list[Delivery]) -> list[DeliveryView]:
        couriers = [destinations.sender_for(owner, row.destination) for row in rows]
        give_back()
        with ThreadPoolExecutor(len(rows)) as threads:
            each = (Message(test.event, row.title, row.body) for row in rows)
            errors = list(threads.map(lambda send, message: send(message), couriers, each))
        for row, error in zip(rows, errors, strict=True):
            row.error, row.error_versions = error, versions_of(error)
            if not error:
                row.status, row.sent_at = DeliveryStatus.SENT, row.created_at
            row.save()
        return self._delivery_views(owner, rows)

    def _delivery_views(self, owner: Company | None, rows: list[Delivery]) -> list[DeliveryView]:
        services = destinations.descriptions(owner, {row.destination for row in rows})
        return [
            DeliveryView.model_validate(row, from_attributes=True).model_copy(
                update={
                    "service": services.get(row.destination),
                    "error": with_versions(row.error, row.error_versions),
                }
            )
            for row in rows
        ]

    def _rules_of(self, owner: Company | None, job_ids: set[int | None]) -> dict[int | None, Definition]:
        """For each of those jobs that has any. None stands for the company."""
        found: dict[int | None, Definition] = {}
        for ids in batches(job_ids):
            owners = Q(job_id__in=[key for key in ids if key]) | (Q(job=None) if None in ids else Q())
            for rule in AlertRule.objects.filter(owners, company=owner).order_by("id"):
                found.setdefault(rule.job_id, {"alerts": []})["alerts"].append(rule.spec.as_data())
        return found

    def _to_test(self, owner: Company | None, destination: str | None, now: datetime) -> list[str]:
        names = sorted(destinations.names_in_rules(owner))
        if destination:
            names = [
                catalog.Names("destination", names, phrase("Put it in a rule first.")).resolve(destination)
            ]
        if not names and owner is None:
            raise Refused(phrase("There is no shared alert rule, so there is nobody to send a test to."))
        if not names:
            raise Refused(
                phrase(
                    "{company} has no alert rule, so there is nobody to send a test to.", company=self.company
                )
            )
        recent = Delivery.objects.filter(
            company=owner, event=Event.TEST, created_at__gt=now - timedelta(minutes=1)
        )
        if recent.count() + len(names) > MOST_TESTS_A_MINUTE:
            raise Refused(
                phrase(
                    "A company sends at most {most} tests a minute. Wait, or name a destination.",
                    most=MOST_TESTS_A_MINUTE,
                )
            )
        return names


def _check_limit(limit: int | None) -> None:
    if limit is not None and not 1 <= limit <= LONGEST_PAGE:
        raise Refused(phrase("The limit must be from 1 to {most:,}.", most=LONGEST_PAGE))
