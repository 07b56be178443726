"""Options that many commands share."""

from datetime import datetime, time, timedelta

import click

from scheduler_project.cli.output import remark
from triggers.schedules import parse_duration
from triggers.schedules.surprises import duration_surprises
from triggers.specs.times import instant

MOST_INSTANTS = 10_000


class Instant(click.ParamType):  # type: ignore[type-arg,unused-ignore]
    """ISO 8601. Without an offset it stays naive, for the command to place in its zone."""

    name = "time"

    def __init__(self, whole_day: time = time.min, *, suggest_offset: bool = False) -> None:
        self._whole_day = whole_day
        self._suggest_offset = suggest_offset

    def convert(self, value: object, param: click.Parameter | None, ctx: click.Context | None) -> datetime:
        try:
            return instant(value, whole_day=self._whole_day, suggest_offset=self._suggest_offset)
        except ValueError as error:
            self.fail(str(error), param, ctx)


class ExecutionId(click.ParamType):  # type: ignore[type-arg,unused-ignore]
    """An execution's number. `listing` is the command that shows those which would do."""

    name = "id"

    def __init__(self, listing: str = "history JOB") -> None:
        self._listing = listing

    def convert(self, value: object, param: click.Parameter | None, ctx: click.Context | None) -> int:
        try:
            return int(str(value))
        except ValueError:
            advice = f"Find it in the column ID of `agenda {self._listing}`."
            self.fail(f"{str(value)[:60]!r} is not an execution's number, such as 42. {advice}", param, ctx)


class Seconds(click.ParamType):  # type: ignore[type-arg,unused-ignore]
    """A duration such as 90s or 2h."""

    name = "duration"

    def convert(self, value: object, param: click.Parameter | None, ctx: click.Context | None) -> float:
        try:
            return parse_duration(str(value)).total_seconds()
        except ValueError as error:
            self.fail(str(error), param, ctx)


def duration_with_warnings(
    ctx: click.Context, option: click.Parameter, typed: str | None
) -> timedelta | None:
    if typed is None:
        return None
    try:
        duration = parse_duration(typed)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None
    for warning in duration_surprises(typed):
        remark(f"Warning: {warning}")
    return duration


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON instead of text.")
after_option = click.option("--after", type=Instant(), help="Start after this time. Default: now.")
count_option = click.option(
    "--count", type=click.IntRange(1, MOST_INSTANTS), default=5, show_default=True, help="How many to list."
)


class Listing(click.Group):
    """A group that runs its `list` command when no other is named."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        lists = not args or (args[0].startswith("-") and args[0] != "--help")
        return super().parse_args(ctx, ["list", *args] if lists else args)
