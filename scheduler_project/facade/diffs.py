"""What a reviewer is shown of an apply: values before and after, and next fires.

It is read in a pull request or a build's log. So beyond secrets, which definitions only name, it hides what
looks like a password that was written out.
"""

import heapq
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

from executors.models import Company
from health.redaction import MASK, is_secret_name, without_credentials
from scheduler_project.facade.audit import DifferenceView
from scheduler_project.facade.job_views import ChangeGroup, ChangeView
from triggers.catalog import Change
from triggers.catalog.batches import batches
from triggers.differences import canonical, differences
from triggers.models import Trigger, TriggerState
from triggers.timetables import Schedule, schedule_of, timetable_for

NEXT_FIRES = 3
# Of one key, when the companies have different values.
MOST_VARIANTS = 5


class Variant(NamedTuple):
    """A difference, or next fires. `slugs` are the companies that have it, or none if all do."""

    value: DifferenceView | tuple[datetime, ...]
    slugs: list[str]


def variants_in(group: ChangeGroup) -> list[tuple[list[Variant], int]]:
    """For each key, and last for the next fires: its commonest variants, and how many have others."""
    found: dict[object, dict[str, Variant]] = defaultdict(dict)
    for change in group.members:
        for one in change.differences or ():
            text = canonical([one.before, one.after])
            found[one.path].setdefault(text, Variant(one, [])).slugs.append(change.company or "")
    for change in group.members:
        if (fires := change.next_fires) is not None:
            found[None].setdefault(str(fires), Variant(fires, [])).slugs.append(change.company or "")
    rows = []
    for of_a_key in found.values():
        ranked = sorted(of_a_key.values(), key=lambda one: -len(one.slugs))
        if len(ranked[0].slugs) == len(group.members):
            ranked = [Variant(ranked[0].value, [])]
        rows.append((ranked[:MOST_VARIANTS], sum(len(one.slugs) for one in ranked[MOST_VARIANTS:])))
    return rows


def change_views(changes: Iterable[Change], diff: bool) -> list[ChangeView]:
    views = []
    for change in changes:
        view = ChangeView.model_validate(change, from_attributes=True)
        views.append(view.model_copy(update={"differences": _differences(change)}) if diff else view)
    return views


def with_next_fires(views: list[ChangeView], company: Company, now: datetime) -> list[ChangeView]:
    """Call while the changes are stored, so before a dry run is rolled back."""
    jobs = {view.name for view in views if view.kind == "job" and view.action != "deleted"}
    fires = _next_fires(company, jobs, now)
    return [
        view.model_copy(update={"next_fires": fires[view.name]})
        if view.kind == "job" and view.name in jobs
        else view
        for view in views
    ]


def _next_fires(company: Company, jobs: Collection[str], now: datetime) -> dict[str, tuple[datetime, ...]]:
    runs = defaultdict(list)
    live = Trigger.objects.filter(job__company=company, state=TriggerState.NORMAL)
    for names in batches(jobs):
        for trigger in live.filter(job__name__in=names).select_related("job", "calendar"):
            with suppress(ValueError):  # A broken row, which Beat is about to put in ERROR.
                runs[trigger.job.name].append(_upcoming(schedule_of(trigger), now))
    return {job: tuple(islice(heapq.merge(*runs[job]), NEXT_FIRES)) for job in jobs}


@lru_cache(maxsize=256)
def _upcoming(schedule: Schedule, now: datetime) -> list[datetime]:
    return [fire.replace(microsecond=0) for fire in timetable_for(schedule).upcoming(now, NEXT_FIRES)]


def _differences(change: Change) -> tuple[DifferenceView, ...]:
    before, after = change.before or {}, change.after or {}
    # What has just been moved into a secret is one, whatever its name.
    moved = _keys_with_secrets(after)
    return tuple(
        DifferenceView(
            path=path,
            before=_masked(old, str(path[-1]), moved | ({str(path[-1])} if _is_secret(new) else set())),
            after=_masked(new, str(path[-1]), ()),
        )
        for path, old, new in differences(before, after)
    )


def _is_secret(value: object) -> bool:
    return isinstance(value, Mapping) and "secret" in value and value.keys() <= {"secret", "prefix"}


def _keys_with_secrets(value: object) -> set[str]:
    if isinstance(value, list):
        return {key for item in value for key in _keys_with_secrets(item)}
    members = value.items() if isinstance(value, Mapping) else ()
    return {key for name, one in members for key in ({name} if _is_secret(one) else _keys_with_secrets(one))}


def _masked(value: Any, key: str, also: Collection[str]) -> Any:
    if isinstance(value, list):
        return [_masked(item, key, also) for item in value]
    if isinstance(value, Mapping):
        return {name: _masked(member, name, also) for name, member in value.items()}
    # Under `secret` stands a secret's name.
    if value is not None and key != "secret" and (key in also or is_secret_name(key)):
        return MASK
    return without_credentials(value) if isinstance(value, str) else value
