"""A project's code that wraps every run of a Python job or a Celery task."""

import inspect
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from orchestration.running.context import JobContext

Generator = TypeVar("Generator", bound=Callable[["JobContext"], Iterator[object]])
Hook = Callable[["JobContext"], AbstractContextManager[object]]

# By module and name, so that a module that is imported twice adds its hook once.
_hooks: dict[str, Hook] = {}


def around_job(function: Generator) -> Generator:
    """Wrap every Python run in this generator, which takes the `JobContext` and yields once.

    As with `contextmanager`, what the job raises is raised at the `yield`. The first hook is the outermost.
    """
    if not bool(inspect.isgeneratorfunction(function)):
        raise TypeError(
            "@around_job takes a plain `def` that yields once, where the job runs. "
            "Leave out `async` and @contextmanager: it wraps async jobs too."
        )
    try:
        inspect.signature(function).bind("ctx")
    except TypeError:
        raise TypeError(f"{function.__qualname__} must take one argument, the JobContext.") from None
    _hooks[f"{function.__module__}.{function.__qualname__}"] = contextmanager(function)
    return function


def registered() -> Collection[Hook]:
    return _hooks.values()
