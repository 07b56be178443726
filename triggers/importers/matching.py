"""Finds the job that an earlier import made of a candidate, wherever its line has moved."""

import json
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from datetime import datetime
from hashlib import sha256
from typing import Any, NamedTuple

from django.utils.crypto import salted_hmac

from executors.models import Company
from triggers.catalog import StoredJob, load, spec_from
from triggers.catalog.batches import batches
from triggers.importers.entries import Candidate
from triggers.models import Origin
from triggers.specs import JobSpec


class Known(NamedTuple):
    """`origin` is None for a job that no import made, or that came here in a job file."""

    stored: StoredJob
    spec: JobSpec
    origin: Origin | None

    @property
    def edited(self) -> bool:
        return self.origin is None or self.origin.job_digest != job_digest(self.spec)


class Match(NamedTuple):
    known: Known
    source_changed: bool


class Matcher:
    def __init__(
        self, company: Company, kind: str, filename: str, specs: Mapping[Candidate, JobSpec]
    ) -> None:
        self.matches: dict[Candidate, Match] = {}
        self._specs = specs
        origins = {o.job_id: o for o in Origin.objects.filter(job__company=company, kind=kind)}
        jobs = {job.id: job for job in company.jobs.filter(origin__kind=kind)}
        for targets in batches({spec.target for spec in specs.values()}):
            jobs |= {job.id: job for job in company.jobs.filter(target__in=targets, declared_in_code=False)}
        known = [Known(one, spec_from(one), origins.get(one.job.id)) for one in load(jobs.values())]
        known.sort(key=lambda one: (not one.origin or one.origin.filename != filename, one.stored.job.id))
        self._spare = {one.stored.job.id: one for one in known}

        def in_this_file(one: Known) -> str | None:
            return (
                one.origin.identity if filename and one.origin and one.origin.filename == filename else None
            )

        self._pair(source_digest, lambda one: one.origin and one.origin.source_digest, changed=False)
        self._pair(lambda c: _behaviour(specs[c]), lambda one: _behaviour(one.spec), changed=False)
        self._pair(lambda c: (identity(c), _crons(c.spec)), lambda one: (in_this_file(one), _crons(one.spec)))
        self._pair(identity, in_this_file)
        self.gone = [one.spec.name for one in self._spare.values() if in_this_file(one)]
        self._lookalikes = {one.origin.identity: one.spec.name for one in self._spare.values() if one.origin}

    def lookalike(self, candidate: Candidate) -> str | None:
        """A job from another file, or from a paste, that this might be a newer version of."""
        return self._lookalikes.get(identity(candidate))

    def _pair(
        self,
        of_new: Callable[[Candidate], Hashable],
        of_known: Callable[[Known], Hashable],
        changed: bool = True,
    ) -> None:
        waiting = defaultdict(list)
        for one in reversed(self._spare.values()):
            waiting[of_known(one)].append(one.stored.job.id)
        for candidate in self._specs:
            if candidate not in self.matches and (ids := waiting.get(of_new(candidate))):
                self.matches[candidate] = Match(self._spare.pop(ids.pop()), changed)


def identity(candidate: Candidate) -> str:
    return sha256(candidate.identity.encode()).hexdigest()


def source_digest(candidate: Candidate) -> str:
    """Keyed, since it covers the passwords."""
    content = _dumped([candidate.identity, _behaviour(candidate.spec), candidate.secrets])
    return salted_hmac("agenda import", content, algorithm="sha256").hexdigest()


def job_digest(spec: JobSpec) -> str:
    return sha256(_dumped([_behaviour(spec), spec.description]).encode()).hexdigest()


def _behaviour(spec: JobSpec) -> str:
    return _dumped(spec.model_dump(exclude={"name", "description", "paused"}, exclude_defaults=True))


def _crons(spec: JobSpec) -> tuple[str | None, ...]:
    return tuple(trigger.cron for trigger in spec.triggers)


def _dumped(value: Iterable[Any]) -> str:
    """An instant is the same whatever offset it is written with."""
    return json.dumps(
        value, sort_keys=True, default=lambda v: v.timestamp() if isinstance(v, datetime) else str(v)
    )
