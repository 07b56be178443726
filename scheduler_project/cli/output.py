"""What commands print. Results go to standard output, and remarks to standard error."""

import json
import re
from collections.abc import Iterable, Sequence
from datetime import datetime

import click
from pydantic import BaseModel
from rich.cells import cell_len

# Whatever a terminal would act on, or that reorders the text around it.
_ACTIVE = "\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff"
_IN_A_LINE, _IN_A_PAGE = re.compile(f"[\t\n{_ACTIVE}]"), re.compile(f"[{_ACTIVE}]")
_COLOURS = {
    **dict.fromkeys(("SUCCESS", "ONLINE"), "green"),
    **dict.fromkeys(("RUNNING", "PREPARING", "BLOCKED"), "cyan"),
    **dict.fromkeys(("FAIL", "ERROR", "OFFLINE", "NO_JOBINFO", "UNABLE_TO_DETERMINE"), "red"),
    **dict.fromkeys(("PAUSED", "INTERRUPTED", "UNRESPONSIVE", "DRAINING", "MAINTENANCE"), "yellow"),
}
_COLOURED_COLUMNS = ("status", "state", "last")


def inert(text: str, *, lines: bool = False) -> str:
    """Users' text with its control characters spelled out. With `lines`, it keeps line ends and tabs."""
    return (_IN_A_PAGE if lines else _IN_A_LINE).sub(lambda found: ascii(found[0])[1:-1], text)


def say(line: str) -> None:
    click.echo(inert(line))


def remark(line: str) -> None:
    click.echo(inert(line), err=True)


def print_json(value: BaseModel | Iterable[object]) -> None:
    data = value if isinstance(value, BaseModel) else list(value)
    click.echo(json.dumps(data, default=_jsonable, indent=2))


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]], when_empty: str) -> None:
    """One line a row, never wrapped, so that grep and cut work on it."""
    cells = [[inert(_shown(value)) for value in row] for row in rows]
    if not cells:
        remark(when_empty)
        return
    heading = [column.upper() for column in columns]
    widths = [max(map(cell_len, column)) for column in zip(heading, *cells, strict=True)]
    lines = [click.style("  ".join(map(str.ljust, heading, widths)).rstrip(), bold=True)]
    lines += ["  ".join(map(_cell, columns, row, widths)).rstrip() for row in cells]
    click.echo("\n".join(lines))


def print_instants(instants: Sequence[datetime], as_json: bool) -> None:
    if as_json:
        print_json(instants)
    elif instants:
        click.echo("\n".join(moment.isoformat() for moment in instants))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _cell(column: str, text: str, width: int) -> str:
    colour = _COLOURS.get(text) if column in _COLOURED_COLUMNS else None
    return (click.style(text, fg=colour) if colour else text) + " " * (width - cell_len(text))


def _shown(value: object) -> str:
    if isinstance(value, datetime):
        return value.isoformat(timespec="seconds")
    if isinstance(value, list | tuple):
        value = ", ".join(map(str, value))
    return "-" if value is None or value == "" else str(value)


def _jsonable(value: object) -> object:
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    return value.isoformat() if isinstance(value, datetime) else str(value)
