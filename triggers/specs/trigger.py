"""When a job is due."""

from datetime import timedelta
from typing import Annotated, Literal, Self, get_args

from pydantic import AfterValidator, Field, model_validator

from health.phrases import phrase
from triggers.schedules import BusinessDay, Cron, ScheduleError, zone
from triggers.specs.faults import WrongKey
from triggers.specs.payloads import Params
from triggers.specs.spec import Spec
from triggers.specs.text import Label, Name, Text
from triggers.specs.times import Duration, End, Instant, Start, TimeOfDay
from triggers.specs.values import Flag, Names, Whole, one_of

MOST_TAGS = 50
RULES = ("cron", "every", "at", "business_day")

Misfire = Literal["run_once", "skip", "run_all"]
OnClosedDay = Literal["skip", "next", "previous"]
Tags = Annotated[Names, Field(max_length=MOST_TAGS)]


class TriggerSpec(Spec):
    """`timezone` and `paused` keep their stored values when left out. A naive time is in its zone."""

    example = '{cron: "0 6 * * *"}'
    hints = {"interval": phrase("Did you mean 'every'?"), "tz": phrase("Did you mean 'timezone'?")}

    name: Label = ""
    cron: Annotated[Text, AfterValidator(lambda typed: Cron(typed).expression)] | None = None
    every: Duration | None = None
    at: Instant | None = None
    business_day: Whole | None = None
    time: TimeOfDay | None = None
    timezone: Annotated[Text, AfterValidator(lambda typed: zone(typed).key)] | None = None
    start: Start | None = None
    end: End | None = None
    calendar: Name | None = None
    on_closed_day: Annotated[OnClosedDay, one_of(get_args(OnClosedDay))] = "skip"
    spread: Duration = timedelta(0)
    misfire: Annotated[Misfire, one_of(get_args(Misfire))] = "run_once"
    tags: Tags = ()
    params: Params = Field(default_factory=dict)
    paused: Flag | None = None

    @model_validator(mode="after")
    def _has_one_rule(self) -> Self:
        rules = [rule for rule in RULES if getattr(self, rule) is not None]
        if not rules:
            raise ScheduleError(
                "cron",
                phrase("A trigger needs one of cron, every, at or business_day."),
            )
        if len(rules) > 1:
            raise WrongKey(
                phrase(
                    "A trigger has one rule. Give {first} and {second} a trigger each.",
                    first=rules[0],
                    second=rules[1],
                ),
                rules[1],
            )
        if self.business_day is None:
            if self.time is not None:
                raise WrongKey(
                    phrase("`time` goes with business_day, not with {first}. Remove it.", first=rules[0]),
                    "time",
                )
        elif self.time is None:
            raise ScheduleError("time", phrase("Give the time of day, such as 06:00."))
        else:
            BusinessDay(self.business_day, self.time)
        if self.on_closed_day != "skip" and not self.calendar:
            raise ScheduleError(
                "calendar",
                phrase(
                    "on_closed_day needs a calendar to tell which days are closed. Name one in `calendar`."
                ),
            )
        return self
