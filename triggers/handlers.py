"""The Python functions that jobs may name, and the jobs that code declares with a schedule."""

import inspect
import os
import sys
import traceback
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any, Concatenate, TypeVar, Unpack

from executors.errors import NotFound, Refused, phrase, suggestion

if TYPE_CHECKING:
    from orchestration.running.context import JobContext
    from triggers.job_keys import JobKeys
    from triggers.parameters import Parameters
    from triggers.specs import JobSpec

Function = TypeVar("Function", bound="Callable[Concatenate[JobContext, ...], object]")
# A saved job's name, a handler's name, or a function that has `@job`.
JobOrHandler = str | Callable[..., object]

_RULES = ("cron", "every", "at", "business_day")
_TRIGGER_KEYS = (
    *_RULES,
    "time",
    "timezone",
    "start",
    "end",
    "misfire",
    "calendar",
    "on_closed_day",
    "spread",
)


@dataclass(frozen=True)
class Handler:
    """`spec` is the job that it declares, if the decorator gave it a schedule."""

    name: str
    function: Callable[..., object]
    company: str | None
    spec: "JobSpec | None"
    all_companies: bool = False

    @cached_property
    def definition(self) -> dict[str, Any] | None:
        """In the job file's form. Its values are normalised, so only `spec` knows how they were typed."""
        return self.spec.model_dump(mode="json", exclude_unset=True, by_alias=True) if self.spec else None

    @cached_property
    def parameters(self) -> "Parameters":
        from triggers.parameters import Parameters

        return Parameters(self.name, self.function)

    def call(
        self, context: "JobContext", args: Sequence[Any], params: Mapping[str, Any], *, lenient: bool
    ) -> object:
        """Refuses parameters that do not fit. If `lenient`, it passes them as they are, with a warning."""
        if not lenient:
            self.parameters.check_names(args, params)
        if args or params:
            args, params, faults = self.parameters.convert(args, params)
            if faults and not lenient:
                raise Refused(faults[0])
            for fault in faults:
                context.log.warning("%s It is passed as it is.", fault)
        return self.function(context, *args, **params)

    def serves(self, company_slug: str) -> bool:
        """A handler that names a company is that company's alone."""
        return self.company in (None, company_slug)


_handlers: dict[str, Handler] = {}


def job(
    name: str, *, company: str | None = None, all_companies: bool = False, **keys: "Unpack[JobKeys]"
) -> Callable[[Function], Function]:
    """Offer the function, which takes a `JobContext` and the job's parameters, as the handler `name`.

    With a schedule (`cron`, `every`, `at`, `business_day` or `triggers`) this also declares a job of that
    name, in `company`. The other keys of a job or a trigger in the job file may be given too.
    With `all_companies` it is declared in every company, also in those that are added later.

    Given a `company`, only that company's jobs may name the handler.
    """
    if not isinstance(name, str) or not name.strip():
        raise TypeError('@job needs a name, as in @job("reports.daily")')
    name = unicodedata.normalize("NFC", name.strip())
    slug = company.strip().lower() if company else None
    spec = _declared_job(name, dict(keys))
    if all_companies and (slug or not spec):
        raise TypeError(f"@job({name!r}) has all_companies, so it needs a schedule and takes no company.")

    def register(function: Function) -> Function:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(f"The handler {name} is a generator, so calling it would run none of its code.")
        taken = _handlers.get(name)
        if taken and _origin(taken.function) != _origin(function):
            raise ValueError(f"The handler name {name!r} is already taken by {_origin(taken.function)}.")
        _handlers[name] = Handler(name, function, slug, spec, all_companies)
        return function

    return register


def registered() -> dict[str, Handler]:
    return _handlers


def name_of(function: Callable[..., object]) -> str:
    names = [one.name for one in _handlers.values() if one.function is function]
    if len(names) != 1:
        typed = getattr(function, "__qualname__", type(function).__name__)
        raise Refused(phrase("{typed} must have exactly one @job. Otherwise give a name.", typed=typed))
    return names[0]


def find(handler: Callable[..., object] | str) -> Handler:
    """By its function or its name, among those that this process has imported."""
    name = unicodedata.normalize("NFC", handler.strip()) if isinstance(handler, str) else name_of(handler)
    if name not in _handlers:
        raise NotFound(f"No handler named {name!r} has been imported.{suggestion(name, _handlers)}")
    return _handlers[name]


def if_importable(name: str) -> Handler | None:
    return _handlers.get(name) or importable().get(name)


def importable() -> dict[str, Handler]:
    """A server that only schedules may be unable to import `job_modules`, and need not."""
    from django.conf import settings

    _try_to_import(settings.AGENDA.job_modules)
    return _handlers


@cache
def _try_to_import(job_modules: tuple[str, ...]) -> None:
    with suppress(Refused):
        import_job_modules()


def import_job_modules() -> None:
    """Import `job_modules`, from the working folder too."""
    from django.conf import settings

    if settings.AGENDA.job_modules and (folder := os.path.abspath("")) not in sys.path:  # noqa: PTH100
        sys.path.append(folder)
    for module in settings.AGENDA.job_modules:
        try:
            import_module(module)
        except Exception as error:
            frames = [f for f in traceback.extract_tb(error.__traceback__) if f.name == "<module>"]
            where = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
            raise Refused(
                f"Cannot import {module}, named in job_modules (AGENDA_JOB_MODULES): "
                f"{type(error).__name__}: {error}{where}"
            ) from error


def is_known(kind: str, name: str) -> bool:
    """Whether this process could run a job of that kind and target. Another executor may know more."""
    from celery import current_app

    if kind not in ("python", "task"):
        return True
    import_job_modules()
    import_task_modules()
    return name in (_handlers if kind == "python" else current_app.tasks)


@cache
def import_task_modules() -> None:
    """The installed apps' tasks.py, which Celery imports only in a worker."""
    from django.utils.module_loading import autodiscover_modules

    autodiscover_modules("tasks")


def _declared_job(name: str, keys: dict[str, Any]) -> "JobSpec | None":
    if not keys:
        return None
    if not keys.keys() & {*_RULES, "triggers"}:
        raise TypeError(
            f"@job({name!r}) has {', '.join(keys)} but no schedule. Add cron, every or at; "
            "or leave only the name, and define the job in a job file."
        )
    from triggers.specs import JobSpec

    trigger = {key: keys.pop(key) for key in _TRIGGER_KEYS if key in keys}
    triggers = [*keys.pop("triggers", []), *([trigger] if trigger else [])]
    return JobSpec.model_validate({"name": name, "python": name, **keys, "triggers": triggers})


def _origin(function: Callable[..., object]) -> str:
    return f"{function.__module__}.{getattr(function, '__qualname__', repr(function))}"
