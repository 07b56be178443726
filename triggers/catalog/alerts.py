"""Saving alert rules. A URL never reaches a rule's row: it is moved into a secret first."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cached_property
from itertools import count

from executors import features, secrets
from executors.errors import Refused, phrase
from executors.models import Company, Secret
from triggers.alert_urls import service_for
from triggers.catalog import bulk
from triggers.catalog.batches import batches
from triggers.catalog.locking import lock_names
from triggers.catalog.outcomes import Applied, Change, Faults
from triggers.differences import Definition
from triggers.models import AlertRule, Job
from triggers.specs import AlertSpec, Fault, KeyPath
from triggers.specs.alert import is_url

# What the change of the shared rules is named, where a company's is named by its slug.
SHARED = "(shared)"
_PREFIX = "alert-"
# How long a clock time gives a slot is not known here. A run that ends within this long counts as in time.
_PROMPT = timedelta(seconds=5)


def definition_of_rules(rules: Sequence[AlertRule]) -> Definition | None:
    return {"alerts": [rule.definition for rule in rules]} if rules else None


def apply_shared_alerts(wanted: Sequence[AlertSpec], now: datetime, applied: Applied) -> None:
    """Replaces the rules that cover every company. The caller holds `lock_shared`."""
    if wanted:
        features.require(1, phrase("A shared alert rule"))
    faults = Faults()
    AlertEditor(None, now, faults, applied).edit_company(list(AlertRule.objects.filter(company=None)), wanted)
    faults.refuse()


def shared_alerts() -> tuple[AlertSpec, ...]:
    return tuple(rule.spec for rule in AlertRule.objects.filter(company=None))


def _flags_successes_after(spec: AlertSpec) -> float | None:
    if "succeeded" in spec.events:
        return 0
    if spec.done_by is None:
        return None
    return (spec.done_by if isinstance(spec.done_by, timedelta) else _PROMPT).total_seconds()


class AlertEditor:
    """Gathers the rules that differ from the stored ones, until their jobs have ids and `save` is called.

    With no company, it edits the shared rules. `url_secrets` reserves secrets' names for certain URLs.
    """

    def __init__(
        self,
        company: Company | None,
        now: datetime,
        faults: Faults,
        applied: Applied,
        url_secrets: Mapping[str, str] | None = None,
    ) -> None:
        self._reserved = url_secrets or {}
        self._company, self._now, self._faults, self._applied = company, now, faults, applied
        self._outdated: list[int] = []
        self._new: list[AlertRule] = []

    def edit(
        self, job: Job | None, stored: Sequence[AlertRule], wanted: Sequence[AlertSpec], path: KeyPath
    ) -> list[AlertRule] | None:
        """The rules that replace the stored ones, or None if those stay."""
        specs = [self._sealed(spec, (*path, "alerts", index)) for index, spec in enumerate(wanted)]
        if [spec.as_data() for spec in specs] == [rule.definition for rule in stored]:
            return None
        before = {name for rule in stored for name in rule.spec.secrets}
        self._applied.new_alert_urls.extend(
            name for spec in specs for name in spec.secrets if name not in before
        )
        # Adding a recipient must not start the wait for a success afresh.
        since = min((rule.quiet_since for rule in stored if rule.quiet_since), default=self._now)
        self._outdated += [rule.pk for rule in stored]
        rules = [
            AlertRule(
                company=self._company,
                job=job,
                definition=spec.as_data(),
                watches_executors="executor_offline" in spec.events,
                flags_successes_after=_flags_successes_after(spec),
                quiet_since=since if spec.no_success_for else None,
                check_at=self._now if spec.no_success_for else None,
            )
            for spec in specs
        ]
        self._new += rules
        return rules

    def edit_company(self, stored: Sequence[AlertRule], wanted: Sequence[AlertSpec]) -> None:
        if (rules := self.edit(None, stored, wanted, ())) is not None:
            self._applied.changes.append(
                Change(
                    "deleted" if not wanted else "updated" if stored else "created",
                    "alerts",
                    self._company.slug if self._company else SHARED,
                    before=definition_of_rules(stored),
                    after=definition_of_rules(rules),
                )
            )
            self.save()

    def save(self) -> None:
        if self._outdated:
            AlertRule.objects.filter(pk__in=self._outdated).delete()
        bulk.insert(self._new)
        self._outdated, self._new = [], []

    def _sealed(self, spec: AlertSpec, path: KeyPath) -> AlertSpec:
        to = [
            {"secret": self._secret_for(str(one), (*path, "to", index))} if is_url(one) else one
            for index, one in enumerate(spec.to)
        ]
        return spec.model_copy(update={"to": tuple(to)})

    def _secret_for(self, url: str, path: KeyPath) -> str:
        if url not in self._secret_by_url:
            try:
                service_for(url)
            except ValueError as error:
                self._faults.add(Fault(path, str(error)))
            lock_names(self._company.id if self._company else 0, "alert URLs")
            names = Secret.objects.filter(company=self._company).values_list("name", flat=True)
            taken = {name.lower() for name in names}
            name = self._reserved.get(url)
            if name is None or name in taken:
                name = free_secret_name(url, {*taken, *self._reserved.values()})
            self._secret_by_url[url] = secrets.store(self._company, name, url).name
            self._applied.new_alert_urls.append(name)
        return self._secret_by_url[url]

    @cached_property
    def _secret_by_url(self) -> dict[str, str]:
        return secrets_by_url(self._company)


def free_secret_name(url: str, taken: Collection[str]) -> str:
    names = (f"{_PREFIX}{url.partition(':')[0].lower()}-{number}" for number in count(1))
    return next(name for name in names if name not in taken)


def common_secret_names(urls: Collection[str], company_ids: Iterable[int]) -> dict[str, str]:
    """For each URL, a name under which every one of the companies has either that URL or no secret."""
    values: defaultdict[str, set[str | None]] = defaultdict(set)
    for ids in batches(company_ids if urls else ()):
        for secret in Secret.objects.filter(company__in=ids, name__istartswith=_PREFIX).order_by("id"):
            values[secret.name.lower()].add(_value_of(secret))
    names = {}
    for url in urls:
        in_use = (name for name, found in values.items() if found == {url})
        names[url] = next(in_use, None) or free_secret_name(url, values)
        values[names[url]].add(url)
    return names


def secrets_by_url(company: Company | None) -> dict[str, str]:
    stored = Secret.objects.filter(company=company, name__startswith=_PREFIX)
    return {url: secret.name for secret in stored if (url := _value_of(secret))}


def _value_of(secret: Secret) -> str | None:
    with suppress(Refused):  # Stored under a key that is gone.
        return secrets.reveal(secret)
    return None
