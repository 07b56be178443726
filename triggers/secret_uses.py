"""Which jobs and alerts are handed a secret."""

from collections.abc import Mapping
from typing import Any

from executors.models import Company
from triggers.models import Kind, Trigger


def job_that_reaches_out_with(company: Company, secret: str) -> str | None:
    """The name of a command, HTTP or task job whose definition names that secret, if there is one."""
    wanted = secret.strip().casefold()
    jobs = company.jobs.exclude(kind=Kind.PYTHON)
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


def _names(values: Mapping[Any, Any], secret: str) -> bool:
    return any(
        isinstance(value, dict) and str(value.get("secret")).casefold() == secret for value in values.values()
    )
