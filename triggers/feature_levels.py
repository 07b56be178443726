"""What a job file can say that version 0.1.0 would ignore or misread."""

from collections.abc import Iterator

from executors import features
from executors.errors import phrase
from triggers import references
from triggers.specs import Document


def require_for(document: Document) -> None:
    """Call it in the transaction that stores the document."""
    if what := next(_of_level_1(document), None):
        features.require(1, what)


def _of_level_1(document: Document) -> Iterator[str]:
    rules = [*(document.alerts or ()), *(rule for job in document.jobs for rule in job.alerts)]
    if any("aborted" in rule.events for rule in rules):
        yield phrase("The alert event `aborted`")
    if any("approval_needed" in rule.events for rule in rules):
        yield phrase("The alert event `approval_needed`")
    if any("succeeded" in rule.events for rule in rules):
        yield phrase("The alert event `succeeded`")
    if any(rule.language for rule in rules):
        yield phrase("An alert rule's `language`")
    if any(rule.done_by for rule in rules):
        yield phrase("An alert rule's `done_by`")
    for job in document.jobs:
        if job.steps:
            yield phrase("`{key}` in the job {name!r}", key="steps", name=job.name)
        if job.wait_for:
            yield phrase("`{key}` in the job {name!r}", key="wait_for", name=job.name)
        if not (job.http or job.env):
            continue
        options = job.options
        keys: list[str] = [key for key in ("success", "verify") if key in options]
        if references.needs_feature_level_1(options.get("headers") or options.get("env", {})):
            keys.append("prefix")
        if keys:
            yield phrase("`{key}` in the job {name!r}", key=keys[0], name=job.name)
