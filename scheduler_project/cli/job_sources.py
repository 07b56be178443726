"""The PATH that `apply` and `check` read."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from scheduler_project.cli.output import inert
from triggers.jobfile.reading import LARGEST_FILE
from triggers.specs import Invalid

path_argument = click.argument("path", type=click.Path(exists=True, allow_dash=True))


def source_at(path: str) -> bytes | Path:
    return sys.stdin.buffer.read(LARGEST_FILE + 1) if path == "-" else Path(path)


@contextmanager
def refusing_faults(path: str, verdict: str) -> Iterator[None]:
    try:
        yield
    except Invalid as invalid:
        faults = "".join(f"\n  {inert(str(fault))}" for fault in invalid.faults)
        name = "<stdin>" if path == "-" else inert(path)
        raise click.ClickException(f"{name} {verdict}:{faults}") from None
