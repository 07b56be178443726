"""What a probe is, what it answers, and how a deployment adds its own."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Literal, TypeVar, get_args

from health.breaker import BreakerState
from health.redaction import redact

Status = Literal["up", "down", "degraded", "skipped", "n/a"]

FAST_DEADLINE = 1.0
DEFAULT_DEADLINE = 2.0
_FAST_NAMES = frozenset({"redis", "valkey", "multi_tenant_redis", "tenant_manager"})


@dataclass(frozen=True)
class Check:
    """One dependency's entry in `/readyz`. The latency, and `tls` if it is left out, are filled in later."""

    status: Status
    latency_ms: int | None = None
    tls: bool | None = None
    error: str | None = None
    reason: str | None = None
    breaker_state: BreakerState | None = None

    def __post_init__(self) -> None:
        if self.status not in get_args(Status):
            raise ValueError(f"a check's status is one of {', '.join(get_args(Status))}, not {self.status!r}")

    @property
    def failing(self) -> bool:
        return self.status in ("down", "degraded")

    def as_json(self) -> dict[str, object]:
        """The wire shape: only the fields that apply, and no secrets."""
        return {
            field: redact(str(value)) if field in ("error", "reason") else value
            for field, value in asdict(self).items()
            if value is not None
        }


@dataclass(frozen=True)
class Probe:
    """Asks one dependency whether it works.

    `run` returns None for "up" or a `Check` for anything more, and raises for "down". Each call has a new
    thread, so it must close what it opens. `tls` is the configured posture; None means "not on the network".
    """

    name: str
    run: Callable[[], Check | None]
    tls: bool | None = None

    @property
    def deadline(self) -> float:
        return deadline_for(self.name)


def deadline_for(name: str) -> float:
    """The seconds that a dependency of this name has to answer."""
    return FAST_DEADLINE if name in _FAST_NAMES or name.startswith("upstream_") else DEFAULT_DEADLINE


_Run = TypeVar("_Run", bound=Callable[[], Check | None])
_registered: dict[str, Probe] = {}


def register_probe(name: str, *, tls: bool | None = None) -> Callable[[_Run], _Run]:
    """Decorate a function to have it probed under `name`, at boot and on every `/readyz`."""
    if not isinstance(name, str) or not name.strip():
        raise ValueError('a probe needs a name, as in @register_probe("upstream_erp")')

    def register(run: _Run) -> _Run:
        taken = _registered.get(name)
        if taken and _origin(taken.run) != _origin(run):  # A module that is loaded twice is no conflict.
            raise ValueError(f"the probe {name!r} is already registered by {_origin(taken.run)}")
        _registered[name] = Probe(name, run, tls)
        return run

    return register


def registered_probes() -> list[Probe]:
    return list(_registered.values())


def _origin(run: Callable[[], object]) -> str:
    return f"{run.__module__}.{getattr(run, '__qualname__', repr(run))}"
