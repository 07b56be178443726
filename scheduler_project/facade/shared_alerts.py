"""The alert rules that cover every company, and the secrets that hold their URLs. All is a superuser's."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from executors import secrets
from executors.clock import database_now
from executors.errors import phrase
from executors.models import Secret
from orchestration.alerts import destinations, messages, outbox
from scheduler_project.facade.alerts import Alerts, AlertView, DeliveryView
from scheduler_project.facade.definitions import faults_within
from scheduler_project.facade.job_views import ApplyResult, ChangeView
from scheduler_project.facade.revisions import require_revision
from scheduler_project.facade.tenancy import SecretView
from triggers import catalog
from triggers.catalog.alerts import apply_shared_alerts
from triggers.models import AlertRule
from triggers.specs import AlertSpec, Document


class SharedAlerts(Alerts):
    def shared_alerts(self) -> list[AlertView]:
        self._require_right_to_shared_alerts()
        return self._rule_views(None, AlertRule.objects.filter(company=None))

    def save_shared_alerts(
        self, rules: Sequence[AlertSpec | Mapping[str, Any]], *, if_revision: str | None = None
    ) -> ApplyResult:
        """Replace all the shared rules. An empty list removes them. Faults' paths start at the rules."""
        applied = catalog.Applied()
        with self._changing_shared_alerts() as now, faults_within("alerts"):
            stored = self._rules_of(None, {None}).get(None)
            require_revision(if_revision, stored, phrase("The list of alert rules"))
            define_shared_alerts(Document.parse({"alerts": rules}).alerts or (), now, applied)
            for change in applied.changes:
                action = f"{change.kind}.{change.action}"
                self._audit(action, change.name, shared=True, before=change.before, after=change.after)
        views = tuple(ChangeView.model_validate(change, from_attributes=True) for change in applied.changes)
        return ApplyResult.model_construct(
            company=self.company, dry_run=False, changes=views, warnings=tuple(applied.warnings)
        )

    def shared_deliveries(
        self, *, status: str | None = None, limit: int = 50, before: int | None = None
    ) -> list[DeliveryView]:
        """As `deliveries`. Each names the `companies` that it tells of."""
        self._require_right_to_shared_alerts()
        return self._deliveries_of(None, status, limit, before)

    def test_shared_alert(self, destination: str | None = None) -> list[DeliveryView]:
        """As `test_alert`."""
        test = messages.test(None, self.actor.name)
        with self._changing_shared_alerts() as now:
            rows = self._note_tests(None, test, destination, now)
        return self._send_tests(None, test, rows)

    def shared_secrets(self) -> list[SecretView]:
        self._require_right_to_shared_alerts()
        rows = Secret.objects.filter(company=None).defer("ciphertext")
        return [SecretView.model_validate(row, from_attributes=True) for row in rows]

    def set_shared_secret(self, name: str, value: str) -> None:
        """It holds a URL that shared rules name as `{secret: NAME}`. No job can read it."""
        with self._changing_shared_alerts():
            self._audit("secret.set", secrets.store(None, name, value).name, shared=True)

    def delete_shared_secret(self, name: str) -> None:
        with self._changing_shared_alerts():
            secret = secrets.find(None, name)
            secret.delete()
            self._audit("secret.deleted", secret.name, shared=True)

    @contextmanager
    def _changing_shared_alerts(self) -> Iterator[datetime]:
        self._require_right_to_shared_alerts()
        with self._changing():
            catalog.lock_shared()
            yield database_now()

    def _require_right_to_shared_alerts(self) -> None:
        self._require_superuser(phrase("A shared alert rule"))


def define_shared_alerts(rules: Sequence[AlertSpec], now: datetime, applied: catalog.Applied) -> None:
    apply_shared_alerts(rules, now, applied)
    outbox.drop_for_removed_destinations(None, now)
    named = dict.fromkeys(name for rule in rules for name in destinations.names_in(rule))
    applied.warnings.extend(dict.fromkeys(destinations.problems(None, named).values()))
