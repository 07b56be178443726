"""A run as its kind of job sees it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from executors import companies, secrets
from executors.presence import OwnBoot
from health.redaction import keep_secret, redact
from orchestration.running.recording import Recording
from orchestration.running.run import Run
from orchestration.states import Outcome, Reason, Status


@dataclass
class Assignment:
    run: Run
    boot: OwnBoot
    recording: Recording
    traceparent: str

    def secret(self, name: str) -> str:
        value = secrets.reveal(secrets.find(companies.resolve_patiently(self.run.company), name))
        for hidden in secrets.sensitive_parts(value):
            self.recording.output.hide(hidden)
            keep_secret(hidden)
        return value

    def with_secrets(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Each `{secret: NAME}` among the values gives way to the secret."""
        return {
            key: self.secret(value["secret"])
            if isinstance(value, dict) and value.keys() == {"secret"}
            else value
            for key, value in values.items()
        }

    def failure(self, reason: Reason, error: str) -> Outcome:
        return Outcome(Status.FAIL, reason, {"error": redact(self.recording.output.cleaned(error)[:500])})
