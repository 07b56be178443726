"""Which jobs and alerts are handed a secret, and which only seem to be."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from django.db.models import Q

from executors.errors import phrase
from executors.models import Company
from triggers.models import Job, Kind, Trigger
from triggers.references import mistaken_in, secret_names
from triggers.specs import JobSpec, WorkSpec

_LONGEST_SHOWN_PREFIX = 20


def job_that_reaches_out_with(company: Company, secret: str, running_jobs: Iterable[int]) -> str | None:
    """The name of a command, HTTP or task job whose definition names that secret, if there is one.

    A step that an edit has retired counts only while its job is running, since a run keeps its steps.
    """
    wanted = secret.strip().casefold()
    in_use = Q(retired_at=None) | Q(parent_id__in=running_jobs)
    jobs = Job.with_steps.filter(in_use, company=company).exclude(kind=Kind.PYTHON)
    for name, options, params in jobs.values_list("name", "options", "params").iterator():
        if any(
            _names(values, wanted) for values in (options.get("env", {}), options.get("headers", {}), params)
        ):
            return name
    triggers = Trigger.objects.filter(job__in=jobs).exclude(params={})
    return next(
        (name for name, params in triggers.values_list("job__name", "params") if _names(params, wanted)), None
    )


def alerts_go_to(company: Company, secret: str) -> bool:
    wanted = secret.strip().casefold()
    lists = company.alert_rules.order_by().values_list("definition__to", flat=True).distinct()
    return any(_names(dict(enumerate(to)), wanted) for to in lists.iterator())


def mistaken_references(job: JobSpec) -> Iterator[str]:
    """A warning for each `{secret: NAME}` inside text, where it is not replaced."""
    for path, part in job.parts():
        own = [] if path else [trigger.params for trigger in job.triggers]
        yield from _mistaken_in(part, f"{job.name}/{part.name}" if path else job.name, [part.params, *own])


def _mistaken_in(job: WorkSpec, name: str, params: list[dict[str, Any]]) -> Iterator[str]:
    for key, value in {**job.env, **(job.http.headers if job.http else {})}.items():
        if isinstance(value, str) and (meant := mistaken_in(value)):
            # A long prefix may hold a credential of its own.
            shown = meant.prefix if len(meant.prefix) <= _LONGEST_SHOWN_PREFIX else "…"
            prefix = f", prefix: {json.dumps(shown, ensure_ascii=False)}" if shown else ""
            yield phrase(
                "In the job {job!r}, {key} is text, so the letters {{secret: {name}}} are passed on as they "
                "are. For the secret's value, write it with no quotes around it: {form}",
                job=name,
                key=key,
                name=meant.name,
                form=f"{{secret: {meant.name}{prefix}}}",
            )
    elsewhere = {
        "command": job.command,
        "stdin": job.stdin,
        "args": job.args,
        "params": list(filter(None, params)),
        "url": job.http and job.http.url,
        "body": job.http and job.http.body,
    }
    for key, content in elsewhere.items():
        if content and (meant := mistaken_in(json.dumps(content, ensure_ascii=False))):
            yield phrase(
                "In the job {job!r}, `{key}` has the letters {{secret: {name}}}, which are passed on as they "
                "are. A secret replaces only a whole value of `env`, `headers` or `params`.",
                job=name,
                key=key,
                name=meant.name,
            )


def _names(values: Mapping[Any, Any], secret: str) -> bool:
    return secret in map(str.casefold, secret_names(values))
