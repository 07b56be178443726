"""For a project's own tests: `run` calls one handler, and a `Simulation` runs the engine in the test."""

from typing import TYPE_CHECKING, Any

from scheduler_project.testing.one_run import Ran, run

if TYPE_CHECKING:
    from scheduler_project.testing.simulation import Simulation

__all__ = ["Ran", "Simulation", "run"]


def _load(name: str) -> Any:
    """A simulation needs Django's models, and `run` does not."""
    if name != "Simulation":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from scheduler_project.testing.simulation import Simulation

    return Simulation


if not TYPE_CHECKING:
    __getattr__ = _load
