"""For the commands that wait until runs have ended."""

from collections.abc import Iterator
from contextlib import contextmanager

import click

from scheduler_project.cli.options import Seconds
from scheduler_project.cli.output import counted, inert, remark

timeout_option = click.option(
    "--timeout", type=Seconds(), help="Stop waiting after this long, such as 2h, and exit 1. Default: never."
)


@contextmanager
def failing_on_timeout() -> Iterator[None]:
    try:
        yield
    except TimeoutError as error:
        raise click.ClickException(inert(str(error))) from None


def tell_runs_left(count: int) -> None:
    remark(f"Waiting for {counted(count, 'run')} to end.")
