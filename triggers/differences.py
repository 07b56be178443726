"""Comparing and merging definitions, as plain data in the job file's form."""

import json
from collections.abc import Iterator, Mapping
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import Any, NamedTuple

from triggers.specs import KeyPath

Definition = dict[str, Any]

# These hold the user's own data, in which a null or a position has a meaning. Each is one value here.
_OPAQUE = ("params", "args", "body")
# Left out, these lists are not empty but have a default, so they cannot be merged item by item.
_DEFAULTED = ("events", "workweek", "success")
# The items of these lists have no name, and two people may change different keys of one.
_RECORDS = ("alerts", "blackouts")


class Difference(NamedTuple):
    """None stands for a key that is left out, and so has its default."""

    path: KeyPath
    before: Any
    after: Any


def differences(before: Definition | None, after: Definition | None) -> list[Difference]:
    return list(_differences(before or {}, after or {}, ()))


def merged(base: Definition, mine: Definition, theirs: Definition) -> Definition:
    """`base` with both sets of changes. Where both changed one value, mine stands."""
    keys = dict.fromkeys([*theirs, *mine])
    values = {key: _merged(key, base.get(key), mine.get(key), theirs.get(key)) for key in keys}
    return {key: value for key, value in values.items() if value is not None}


def without_pauses(job: Definition) -> Definition:
    def unpaused(part: Definition) -> Definition:
        return {key: value for key, value in part.items() if key != "paused"}

    lists = {key: list(map(unpaused, job[key])) for key in ("triggers", "declared_triggers") if key in job}
    return unpaused(job) | lists


def canonical(value: object) -> str:
    """To Python, 1, 1.0 and True are equal. To a job they are not."""
    return json.dumps(value, sort_keys=True)


def _merged(key: str, base: Any, mine: Any, theirs: Any) -> Any:
    if canonical(mine) == canonical(base):
        return theirs
    if canonical(theirs) == canonical(base) or key in (*_OPAQUE, *_DEFAULTED):
        return mine
    if key in _RECORDS and all(map(_lists_mappings, (base, mine, theirs))):
        by_origin = (_by_origin(base or [], one or []) for one in (base, mine, theirs))
        return list(merged(*by_origin).values()) or None
    if isinstance(mine, dict) and isinstance(theirs, dict):
        return merged(base if isinstance(base, dict) else {}, mine, theirs)
    if all(isinstance(one, list | None) for one in (base, mine, theirs)):
        base, mine, theirs = base or [], mine or [], theirs or []
        kept = [item for item in mine if item in theirs or item not in base]
        return kept + [item for item in theirs if item not in base and item not in mine] or None
    return mine


def _by_origin(base: list[Any], items: list[Any]) -> Definition:
    """Each item under the item of `base` that it was made from, or under itself if it is new."""
    return {canonical(old or new): new for _, old, new in _aligned(base, items) if new is not None}


def _differences(before: Any, after: Any, path: KeyPath) -> Iterator[Difference]:
    if canonical(before) == canonical(after):
        return
    if path and path[-1] in _OPAQUE:
        yield Difference(path, before, after)
    elif isinstance(before, Mapping) and isinstance(after, Mapping):
        for key in dict.fromkeys([*after, *before]):
            yield from _differences(before.get(key), after.get(key), (*path, key))
    elif _lists_mappings(before) and _lists_mappings(after) and (before or after):
        for index, old, new in _aligned(before or [], after or []):
            yield from _differences(old, new, (*path, index))
    else:
        yield Difference(path, before, after)


def _lists_mappings(value: object) -> bool:
    return isinstance(value, list | None) and all(isinstance(item, Mapping) for item in value or ())


def _aligned(before: list[Any], after: list[Any]) -> Iterator[tuple[int, Any, Any]]:
    """Pairs the items that differ, so that removing the first does not seem to change all the others."""
    matcher = SequenceMatcher(None, list(map(canonical, before)), list(map(canonical, after)), autojunk=False)
    for _, start, end, new_start, new_end in matcher.get_opcodes():
        for offset, (old, new) in enumerate(zip_longest(before[start:end], after[new_start:new_end])):
            yield (start if new is None else new_start) + offset, old, new
