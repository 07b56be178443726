"""A job's steps, and the order between them."""

from collections.abc import Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from executors.errors import phrase, suggestion
from triggers.references import Input, inputs_in
from triggers.specs.faults import KeyPath, WrongKey
from triggers.specs.text import folded
from triggers.specs.values import listed, one_of
from triggers.specs.work import WorkSpec

MOST_STEPS = 200
_MOST_NAMED = 20

When = Literal["success", "failure", "always"]


class StepSpec(WorkSpec):
    """`when` is judged by the steps of `after`, once all of them have ended."""

    example = "{name: extract, command: ./extract.sh}"
    hints = {
        **WorkSpec.hints,
        **dict.fromkeys(
            ("triggers", "alerts", "paused"), phrase("It belongs to the whole job, not to a step.")
        ),
        **dict.fromkeys(("needs", "depends_on"), phrase("Did you mean 'after'?")),
        "steps": phrase("A step has no steps of its own."),
    }

    when: Annotated[When, one_of(get_args(When))] = "success"
    # A step never aborts, so these can only say what holds anyway.
    overlap: Annotated[Literal["allow"], one_of(["allow"])] = "allow"
    when_full: Annotated[Literal["wait"], one_of(["wait"])] = "wait"

    @model_validator(mode="after")
    def _can_be_named_and_reached(self) -> Self:
        if {".", "/"} & set(self.name):
            raise WrongKey(
                phrase("A step's name holds no . or /, since those join it to other names."), "name"
            )
        if self.when == "failure" and not self.after:
            raise WrongKey(phrase("It needs `after`: the steps for whose failure it runs."), "when")
        return self


def inputs_of(work: WorkSpec, *, only_text: bool = False) -> Iterator[tuple[KeyPath, Input]]:
    """Each `{param: …}` and `{result: …}`, and where it is. `only_text` keeps to `env` and `headers`."""
    places: dict[KeyPath, Mapping[str, object]] = {("env",): work.env}
    if work.http:
        places["http", "headers"] = work.http.headers
    if not only_text:
        places["params",] = work.params
        places[()] = {"args": work.args}
        places["http",] = {"body": work.http and work.http.body}
    for place, values in places.items():
        for key, value in values.items():
            yield from inputs_in(value, (*place, key))


def order_of(steps: Sequence[StepSpec]) -> dict[str, list[str]]:
    """For each step, those of its `after`, spelled as they are themselves."""
    spelled = {folded(step.name): step.name for step in steps}
    return {step.name: list(dict.fromkeys(spelled[folded(name)] for name in step.after)) for step in steps}


def _checked(steps: tuple[StepSpec, ...]) -> tuple[StepSpec, ...]:
    if not steps:
        raise ValueError(phrase("It needs at least one step."))
    _check_names(steps)
    order = order_of(steps)
    earlier: dict[str, set[str]] = {}
    for name in _sorted(order):
        earlier[name] = set(map(folded, order[name])).union(*(earlier[one] for one in order[name]))
    for index, step in enumerate(steps):
        for path, wanted in inputs_of(step):
            if wanted.source == "result" and folded(wanted.step) not in earlier[step.name]:
                raise WrongKey(_not_earlier(wanted.step, list(order)), index, *path)
    return steps


def _check_names(steps: Sequence[StepSpec]) -> None:
    known: dict[str, str] = {}
    for index, step in enumerate(steps):
        if folded(step.name) in known:
            raise WrongKey(phrase("Two steps are named {name!r}. Rename one.", name=step.name), index, "name")
        known[folded(step.name)] = step.name
    for index, step in enumerate(steps):
        for place, name in enumerate(step.after):
            if folded(name) not in known:
                raise WrongKey(_unknown(name, list(known.values())), index, "after", place)


def _sorted(order: Mapping[str, list[str]]) -> list[str]:
    try:
        return list(TopologicalSorter(order).static_order())
    except CycleError as error:
        cycle = error.args[1][::-1]
        shown = [*map(repr, cycle[:_MOST_NAMED]), *["…"] * (len(cycle) > _MOST_NAMED)]
        message = phrase(
            "This makes a cycle, each step after the next: {steps}. Remove one of these links.",
            steps=", ".join(shown),
        )
        raise WrongKey(message, list(order).index(cycle[0]), "after") from None


def _unknown(name: str, known: list[str]) -> str:
    return phrase(
        "The job has no step named {name!r}.{advice}", name=name[:60], advice=suggestion(name[:60], known)
    )


def _not_earlier(name: str, known: list[str]) -> str:
    if folded(name) not in map(folded, known):
        return _unknown(name, known)
    return phrase("The step {name!r} is not earlier than this one. Name it in `after`.", name=name)


Steps = Annotated[
    tuple[StepSpec, ...], Field(max_length=MOST_STEPS), BeforeValidator(listed), AfterValidator(_checked)
]
