"""A run as its kind of job sees it."""

from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from health.phrases import edited
from health.redaction import keep_secret, redact, sensitive_parts
from orchestration.running.output import Output
from orchestration.running.run import Run
from orchestration.states import Outcome, Reason, Status, error_values
from triggers import references


@dataclass
class RunScope:
    run: Run
    executor: str
    # What its processes are traced by.
    mark: str
    traceparent: str
    output: Output
    # Gives the company's secrets of these names, or raises Refused.
    fetch_secrets: Callable[[Set[str]], Mapping[str, str]]
    # Where a step's command may write its result.
    result_file: Path | None = None

    def __post_init__(self) -> None:
        for secret in self.run.masked:
            self._hide(secret)

    def secret(self, name: str) -> str:
        return self._secrets({name})[name]

    def with_secrets(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Each reference among the values gives way to what it names."""
        if not values:
            return {}
        names = references.secret_names(values)
        return references.resolved(values, self._secrets(names) if names else {})

    def failure(self, reason: Reason, error: str) -> Outcome:
        safe = edited(error, lambda text: redact(self.output.cleaned(text)[:500]))
        return Outcome(Status.FAIL, reason, error_values(safe))

    def _secrets(self, names: Set[str]) -> Mapping[str, str]:
        secrets = self.fetch_secrets(names)
        for name in names:
            self._hide(secrets[name])
        return secrets

    def _hide(self, secret: str) -> None:
        for hidden in sensitive_parts(secret):
            self.output.hide(hidden)
            keep_secret(hidden)
