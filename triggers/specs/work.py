"""What a job and a step both say: what runs, where, and for how long."""

from datetime import timedelta
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import Field, model_validator

from executors.errors import phrase
from health.phrases import series
from triggers import references
from triggers.specs.faults import WrongKey
from triggers.specs.http import HttpSpec, usual_method
from triggers.specs.payloads import Args, Env, Params
from triggers.specs.spec import Spec
from triggers.specs.text import Lines, Name, Text
from triggers.specs.times import Duration, TimeLimit
from triggers.specs.trigger import Tags
from triggers.specs.values import Flag, Names, Whole, one_of
from triggers.specs.wait import WaitSpec

MOST_ATTEMPTS = 1000
MOST_SEMAPHORES = 50
MOST_AFTER = 1000

# The kinds of work, each with the keys that only make sense for it.
OPTIONS = {"command": ("env", "stdin", "cwd", "user"), "python": ("args",), "task": ("args",), "http": ()}

Overlap = Literal["forbid", "allow", "queue", "replace"]
WhenFull = Literal["abort", "wait"]


class RetrySpec(Spec):
    """`attempts` counts the first one too."""

    example = "{attempts: 3, delay: 30s}"

    attempts: Annotated[Whole, Field(ge=1, le=MOST_ATTEMPTS)]
    delay: Duration = timedelta(seconds=30)


class WorkSpec(Spec):
    """`after` names jobs in a job, and steps in a step."""

    kinds: ClassVar[tuple[str, ...]] = tuple(OPTIONS)
    hints = {
        "url": phrase("Did you mean 'http'?"),
        "kwargs": phrase("Did you mean 'params'?"),
        "environment": phrase("Did you mean 'env'?"),
    }

    name: Name
    description: Lines = ""
    command: Lines | None = None
    python: Name | None = None
    task: Name | None = None
    http: HttpSpec | None = None
    env: Env = Field(default_factory=dict)
    stdin: Text | None = None
    cwd: Text | None = None
    user: Name | None = None
    args: Args = ()
    params: Params = Field(default_factory=dict)
    tags: Tags = ()
    fallback_to_primary: Flag = True
    overlap: Annotated[Overlap, one_of(get_args(Overlap))] = "forbid"
    semaphores: Annotated[Names, Field(max_length=MOST_SEMAPHORES)] = ()
    when_full: Annotated[WhenFull, one_of(get_args(WhenFull))] = "abort"
    wait_for: WaitSpec | None = None
    timeout: TimeLimit | None = None
    start_deadline: TimeLimit | None = None
    retries: RetrySpec | None = None
    rerun_if_lost: Flag = False
    after: Annotated[Names, Field(max_length=MOST_AFTER)] = ()

    @property
    def kind(self) -> str:
        return next(kind for kind in self.kinds if getattr(self, kind) is not None)

    @property
    def target(self) -> str:
        """The command line, the handler's or task's name, or the URL."""
        return self.http.url if self.http else str(getattr(self, self.kind))

    @property
    def options(self) -> dict[str, Any]:
        """The keys of its kind that are set, as `Job.options` stores them."""
        if self.http:
            sent = {key: value for key, value in self.http.as_data().items() if key != "url"}
            if self.http.headers:
                sent["headers"] = references.stored(self.http.headers)
            return {"method": usual_method(self.http.body), **sent}
        if self.args:
            return {"args": list(self.args)}
        options = {key: value for key in OPTIONS["command"] if (value := getattr(self, key))}
        return {**options, "env": references.stored(self.env)} if self.env else options

    @property
    def reaches_server(self) -> bool:
        """Whether defining it needs server access."""
        return self.kind != "python" or self.wait_reaches_server

    @property
    def wait_reaches_server(self) -> bool:
        """It waits for a file or a check."""
        return self.wait_for is not None and not self.wait_for.approval

    @model_validator(mode="after")
    def _has_one_kind(self) -> Self:
        kinds = [kind for kind in self.kinds if getattr(self, kind) is not None]
        if not kinds:
            raise ValueError(
                phrase("The job {name!r} needs one of command, python, task or http.", name=self.name)
            )
        if len(kinds) > 1:
            raise WrongKey(
                phrase("A job runs one thing. Keep either {kind} or {other}.", kind=kinds[0], other=kinds[1]),
                kinds[1],
            )
        if not self.target.strip():
            raise WrongKey(phrase("The command is empty."), "command")
        for key in (*OPTIONS["command"], "args"):
            if getattr(self, key) and key not in OPTIONS.get(kinds[0], ()):
                owners = series(kind for kind, keys in OPTIONS.items() if key in keys)
                raise WrongKey(
                    phrase(
                        "`{key}` is for {owners} jobs, not for {kind} ones. Remove it.",
                        key=key,
                        owners=owners,
                        kind=kinds[0],
                    ),
                    key,
                )
        return self
