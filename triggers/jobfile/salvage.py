"""What is left of a faulty file without its faults, so that one try can check its references too."""

from collections.abc import Iterable, Mapping

from executors.errors import suggestion
from triggers.jobfile.tree import key_in, member_of
from triggers.specs import Document, Fault, Invalid, KeyPath
from triggers.specs.document import name_of
from triggers.specs.values import keyword

# Unknown keys are taken out first, and then whatever is faulty without them.
_READINGS = 2
# Without a misspelling of one of these, a schedule might wrongly seem to be in the past.
_DECIDE_IF_PAST = ("paused", "enabled", "timezone", "tz")


def salvaged(tree: object, faults: Iterable[Fault]) -> Document | None:
    """Each job keeps its place and name. None if the rest would show faults that the file does not have."""
    for _ in range(_READINGS):
        for fault in faults:
            if (tree := _without(tree, fault)) is None:
                return None
        try:
            return Document.parse(tree)
        except Invalid as invalid:
            faults = invalid.faults
    return None


def _without(tree: object, fault: Fault) -> object:
    match fault.path:
        case (str(key),):
            # A misspelt `calendars` would leave every calendar undefined.
            is_stray = fault.is_unknown_key and not suggestion(keyword(key), Document.model_fields)
            return _replaced(tree, fault.path, None) if is_stray else None
        case ("jobs", int(index), *below):
            if fault.is_unknown_key and not suggestion(keyword(str(below[-1])), _DECIDE_IF_PAST):
                return _replaced(tree, fault.path, None)
            name = name_of(member_of(member_of(tree, "jobs"), index))
            return name and _replaced(tree, ("jobs", index), {"name": name, "python": name})
        case ("calendars", name, *_):
            return _replaced(tree, ("calendars", name), {"workweek": "mon-sun"})
        case ("semaphores", name):
            return _replaced(tree, fault.path, 1)
        case ("alerts", *_):
            return _replaced(tree, ("alerts",), None)
    return None


def _replaced(node: object, path: KeyPath, value: object) -> object:
    """A copy with `value` at `path`, or without that key for None. Aliases share the original nodes."""
    if not path:
        return value
    step, below = path[0], path[1:]
    if isinstance(step, int):
        if not isinstance(node, list | tuple):  # A single item stands for a list of one.
            return _replaced(node, below, value)
        return [*node[:step], _replaced(node[step], below, value), *node[step + 1 :]]
    if not isinstance(node, Mapping) or (key := key_in(node, step)) is None:
        return node
    if not below and value is None:
        return {other: member for other, member in node.items() if other != key}
    return {**node, key: _replaced(node[key], below, value)}
