"""Calls one handler as a worker would, with no server, no database and no settings."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Any

from executors.errors import Refused
from orchestration.running import calling
from orchestration.running.matched_files import encoded
from orchestration.running.output import Output
from orchestration.running.run import Run
from scheduler_project.testing.in_process import capturing, scope_of
from triggers import handlers
from triggers.parameters import as_json
from triggers.specs import checked_data, checked_params

_OUTPUT_LIMIT = 10_000_000


@dataclass(frozen=True)
class Ran:
    """`output` is what it printed and logged, with secrets masked. `progress` is its last report."""

    result: Any
    output: str
    progress: tuple[float, str] | None


def run(
    handler: Callable[..., object] | str,
    params: Mapping[str, Any] | None = None,
    *,
    args: Sequence[Any] = (),
    secrets: Mapping[str, str] | None = None,
    company: str | None = None,
    scheduled_at: datetime | None = None,
    attempt: int = 1,
    files: Sequence[str] = (),
) -> Ran:
    """Call it inside the `@around_job` hooks, with its parameters made JSON and converted back.

    A parameter that does not fit raises `Refused`. What the handler raises is raised here.
    """
    found = handlers.find(handler)
    slug = (company or found.company or "default").strip().lower()
    if not found.serves(slug):
        raise Refused(f"The handler {found.name!r} belongs to another company.")
    if scheduled_at and scheduled_at.utcoffset() is None:
        raise Refused("`scheduled_at` needs a time zone or an offset.")
    own_args, own_params = (found.spec.args, found.spec.params) if found.spec else ((), {})
    stored = own_params | checked_params(as_json(params or {}))
    args = checked_data(as_json({"args": list(args or own_args)}))["args"]
    found.parameters.check_names(args, stored)

    unused: dict[str, Any] = {name: None for name in Run._fields if name not in Run._field_defaults}
    claimed = Run(**unused)._replace(
        id=1,
        company=slug,
        job_name=found.name,
        scheduled_text=(scheduled_at or datetime.now(UTC)).isoformat(),
        attempt=attempt,
        wait_state_json=json.dumps({"files": encoded(files)}),
    )
    scope = scope_of(claimed, Output(_OUTPUT_LIMIT), secrets or {})
    try:
        with capturing(scope) as log:
            context = calling.context_of(scope, log)
            code = partial(found.call, context, args, scope.with_secrets(stored), lenient=False)
            result = calling.call(code, context, in_a_test=True)
    except BaseException:
        print(_ran(None, scope.output).output, end="")  # For the test runner to show beside the failure.
        raise
    return _ran(result, scope.output)


def _ran(result: object, output: Output) -> Ran:
    report = output.take(last=True)
    if report is None:
        return Ran(result, "", None)
    return Ran(result, "".join(chunk.text for chunk in report.chunks), report.progress)
