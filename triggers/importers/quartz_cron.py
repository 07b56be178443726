"""Quartz's parser lets some slips pass. This writes an expression as Quartz really read it."""

import re

from health.phrases import phrase

_ZERO_STEP = re.compile(r"(?:(?P<first>[0-9]+)(?:-[0-9]+)?|\*?)/0+")
_FIELDS = 7


def as_quartz_read(typed: str) -> tuple[str, list[str]]:
    """The expression, and a remark if it is not as typed. Raises ValueError."""
    fields = typed.split()
    if len(fields) not in (_FIELDS - 1, _FIELDS):
        raise ValueError(
            phrase(
                "{typed!r} is not a Quartz expression: it needs 6 or 7 fields, seconds first.",
                typed=typed[:60],
            )
        )
    if found := re.search(r"[A-Za-z]{3}/[0-9]+", typed):
        raise ValueError(
            phrase(
                "Quartz ignores a step after a name, as in {found}. List the values that you mean.",
                found=found[0],
            )
        )
    read = [",".join(map(_term, field.split(","))) for field in fields]
    if read == fields:
        return typed, []
    return " ".join(read), [
        phrase("Quartz read {typed!r} as {read!r}.", typed=" ".join(fields)[:100], read=" ".join(read)[:100])
    ]


def _term(term: str) -> str:
    # Quartz overlooks one character after a ?, such as the year's * with no space before it.
    if len(term) == 2 and term.startswith("?"):
        return "?"
    # A step of zero leaves the first value alone, or all of them after a star.
    if found := _ZERO_STEP.fullmatch(term):
        return found["first"] or "*"
    return term
