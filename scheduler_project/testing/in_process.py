"""What a runner gives a run, for one that runs in a test's own process."""

import logging
from collections.abc import Iterator, Mapping, Set
from contextlib import contextmanager
from functools import partial

from executors.errors import NotFound, suggestion
from orchestration.running.capture import Capture
from orchestration.running.output import Output
from orchestration.running.run import Run
from orchestration.running.scope import RunScope

EXECUTOR = "test"


def scope_of(run: Run, output: Output, secrets: Mapping[str, str]) -> RunScope:
    return RunScope(run, EXECUTOR, f"{EXECUTOR}:{run.id}", run.traceparent, output, partial(_among, secrets))


@contextmanager
def capturing(scope: RunScope) -> Iterator[logging.Logger]:
    """Gives the logger for `ctx.log`."""
    capture = Capture(bystanders=set())
    capture.begin(scope.output, scope.mark)
    try:
        yield capture.job_log
    finally:
        capture.end()
        capture.uninstall()


def _among(secrets: Mapping[str, str], names: Set[str]) -> dict[str, str]:
    """Whatever the case of a name, as in the database."""
    by_folded = {name.casefold(): value for name, value in secrets.items()}
    for name in names:
        if name.strip().casefold() not in by_folded:
            raise NotFound(f"The test has given no secret {name[:80]!r}.{suggestion(name[:80], secrets)}")
    return {name: by_folded[name.strip().casefold()] for name in names}
