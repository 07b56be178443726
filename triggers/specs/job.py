"""What a job runs, where, and behind which gates."""

from collections.abc import Iterator
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from executors.errors import phrase
from triggers.specs.alert import JobAlerts
from triggers.specs.faults import KeyPath, WrongKey
from triggers.specs.steps import Steps, inputs_of
from triggers.specs.text import LONGEST_NAME, folded
from triggers.specs.trigger import RULES, TriggerSpec
from triggers.specs.values import Flag, listed
from triggers.specs.work import WorkSpec

MOST_TRIGGERS = 500


class JobSpec(WorkSpec):
    """`paused` keeps its stored value when left out."""

    example = "{name: backup, command: ./backup.sh}"
    kinds = (*WorkSpec.kinds, "steps")
    hints = {
        **WorkSpec.hints,
        **{
            key: phrase("It belongs in a trigger: triggers: [{{{key}: ...}}].", key=key)
            for key in (*RULES, "timezone", "calendar", "misfire", "spread")
        },
        "schedule": phrase('Schedules go in triggers: [{{cron: "0 6 * * *"}}].'),
        "enabled": phrase("To switch a job off, write paused: true."),
    }

    alerts: JobAlerts = ()
    paused: Flag | None = None
    triggers: Annotated[
        tuple[TriggerSpec, ...], Field(max_length=MOST_TRIGGERS), BeforeValidator(listed)
    ] = ()
    steps: Steps | None = None

    @property
    def target(self) -> str:
        return ", ".join(step.name for step in self.steps) if self.steps else super().target

    @property
    def options(self) -> dict[str, Any]:
        return {"steps": [step.as_data() for step in self.steps]} if self.steps else super().options

    @property
    def reaches_server(self) -> bool:
        if self.steps:
            return self.wait_reaches_server or any(step.reaches_server for step in self.steps)
        return super().reaches_server

    def parts(self) -> Iterator[tuple[KeyPath, WorkSpec]]:
        """Itself and then each of its steps, with the path that leads to it."""
        yield (), self
        yield from ((("steps", index), step) for index, step in enumerate(self.steps or ()))

    @model_validator(mode="after")
    def _names_triggers_once(self) -> Self:
        names = [trigger.name for trigger in self.triggers]
        for index, name in enumerate(names):
            if name and name in names[:index]:
                raise WrongKey(
                    phrase("Two triggers are named {name!r}. Rename one.", name=name),
                    "triggers",
                    index,
                    "name",
                )
        return self

    @model_validator(mode="after")
    def _reads_inputs_only_in_steps(self) -> Self:
        # In `params`, `args` and a body, the same shapes are data.
        for path, wanted in inputs_of(self, only_text=True):
            message = phrase("Only a step can take {{{source}: …}}. Write the value.", source=wanted.source)
            raise WrongKey(message, *path)
        return self

    @model_validator(mode="after")
    def _fits_its_steps(self) -> Self:
        if not self.steps:
            return self
        if self.rerun_if_lost:
            message = phrase("Only a step can be lost. Move `rerun_if_lost` to the steps that may run twice.")
            raise WrongKey(message, "rerun_if_lost")
        for index, trigger in enumerate(self.triggers):
            if trigger.tags:
                message = phrase("A trigger cannot move steps. Give the `tags` to the job or to a step.")
                raise WrongKey(message, "triggers", index, "tags")
        held = set(map(folded, self.semaphores))
        for index, step in enumerate(self.steps):
            if len(f"{self.name}/{step.name}") > LONGEST_NAME:
                message = phrase("JOB/STEP takes up to {most} characters. Shorten one.", most=LONGEST_NAME)
                raise WrongKey(message, "steps", index, "name")
            if twice := [name for name in step.semaphores if folded(name) in held]:
                message = phrase(
                    "The whole job holds the semaphore {name!r}, so its step could wait for ever. "
                    "Name it in only one of the two.",
                    name=twice[0],
                )
                raise WrongKey(message, "steps", index, "semaphores")
            for path, wanted in inputs_of(step):
                if wanted.source == "param" and wanted.name not in self.params:
                    message = phrase(
                        "The job has no parameter {name!r}. Give it a default under the job's `params`.",
                        name=wanted.name[:60],
                    )
                    raise WrongKey(message, "steps", index, *path)
        return self
