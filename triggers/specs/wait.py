"""What an execution waits for before it starts."""

from datetime import timedelta
from typing import Annotated, Literal, Self, get_args

from pydantic import AfterValidator, model_validator

from executors.errors import phrase
from triggers.specs.faults import WrongKey
from triggers.specs.spec import Spec
from triggers.specs.text import Lines, Text
from triggers.specs.times import Duration
from triggers.specs.values import one_of

LONGEST_PATTERN = 1000
USUAL_EVERY = timedelta(seconds=30)
USUAL_TIMEOUT = timedelta(minutes=1)
# An executor runs only a few checks at once, so one that hangs must soon give up its turn.
LONGEST_TIMEOUT = timedelta(minutes=10)

# The kinds of wait, each with the keys that only make sense for it.
WAITS = {"file": ("stable_for",), "check": ("every", "timeout"), "approval": ()}

Approver = Literal["viewer", "operator", "admin"]


def _pattern(typed: str) -> str:
    pattern = typed.strip()
    if not pattern or pattern.endswith("/") or "\n" in pattern or "\r" in pattern:
        raise ValueError(phrase("Expected one file's path or pattern, such as /in/RET*.txt."))
    if len(pattern) > LONGEST_PATTERN:
        raise ValueError(
            phrase(
                "It has {length:,} characters; the limit is {most}.",
                length=len(pattern),
                most=LONGEST_PATTERN,
            )
        )
    return pattern


def _command(typed: str) -> str:
    if not typed.strip():
        raise ValueError(phrase("The check is empty. Give a command that exits 0 when the job may start."))
    return typed


def _every(every: timedelta) -> timedelta:
    if every < timedelta(seconds=1):
        raise ValueError(phrase("A check is tried at most once a second. Give 1s or more."))
    return every


def _timeout(timeout: timedelta) -> timedelta:
    if not timedelta(0) < timeout <= LONGEST_TIMEOUT:
        raise ValueError(
            phrase("One try of a check lasts more than 0s and at most 10m. `start_deadline` bounds the wait.")
        )
    return timeout


class WaitSpec(Spec):
    """One of a file, a check and an approval.

    `file` is a pattern on the executor, whose matches must then be unchanged for `stable_for`. `check` is a
    command that must exit 0. It is tried `every` so often, each time for at most `timeout`. `approval` is the
    lowest role that may approve.
    """

    example = "{file: /in/RET*.txt}, {check: ./ready.sh, every: 5m} or {approval: operator}"
    hints = {
        **dict.fromkeys(("path", "pattern", "glob"), phrase("Did you mean 'file'?")),
        "command": phrase("Did you mean 'check'?"),
        "interval": phrase("Did you mean 'every'?"),
        "role": phrase("Did you mean 'approval'?"),
        **dict.fromkeys(("deadline", "start_deadline"), "Put `start_deadline` beside `wait_for`."),
    }

    file: Annotated[Text, AfterValidator(_pattern)] | None = None
    stable_for: Duration = timedelta(0)
    check: Annotated[Lines, AfterValidator(_command)] | None = None
    every: Annotated[Duration, AfterValidator(_every)] = USUAL_EVERY
    timeout: Annotated[Duration, AfterValidator(_timeout)] = USUAL_TIMEOUT
    approval: Annotated[Approver, one_of(get_args(Approver))] | None = None

    @property
    def kind(self) -> str:
        return next(kind for kind in WAITS if getattr(self, kind) is not None)

    @model_validator(mode="after")
    def _has_one_kind(self) -> Self:
        kinds = [kind for kind in WAITS if getattr(self, kind) is not None]
        if not kinds:
            raise ValueError(phrase("`wait_for` needs one of file, check or approval."))
        if len(kinds) > 1:
            message = phrase(
                "It waits for one thing. Keep either {one} or {other}, or give each a step.",
                one=kinds[0],
                other=kinds[1],
            )
            raise WrongKey(message, kinds[1])
        for owner, keys in WAITS.items():
            for key in keys:
                if owner != kinds[0] and key in self.model_fields_set:
                    message = phrase(
                        "`{key}` goes only with `{owner}`. Remove it. `start_deadline` bounds any wait.",
                        key=key,
                        owner=owner,
                    )
                    raise WrongKey(message, key)
        return self
