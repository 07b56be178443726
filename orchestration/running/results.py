"""A step's result: JSON that later steps may be handed. Other runs have none."""

import json
import os
import stat
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

from health.phrases import phrase
from orchestration.running.scope import RunScope
from orchestration.states import Outcome, Reason, Status, StepResult

LARGEST = 64 * 1024
# A file or an answer may be indented. The limit is on the JSON without that.
MOST_READ = 16 * LARGEST
# Pydantic, which writes the API's answers, gives up at about 250 levels.
DEEPEST = 100
_TOO_DEEP = phrase("it is nested too deeply.")
_TOO_LARGE = phrase("it is larger than 64 KB. Pass the name of a file or of a record instead.")


def of_value(scope: RunScope, success: Outcome, value: object) -> Outcome:
    """For what a Python handler or a task returned."""
    return _attached(scope, success, lambda: value)


def of_file(scope: RunScope, outcome: Outcome) -> Outcome:
    """For what a command wrote to $JOB_RESULT. It may block."""
    path = scope.result_file
    return _attached(scope, outcome, lambda: _parsed(_read(path))) if path else outcome


def of_answer(scope: RunScope, success: Outcome, body: str) -> Outcome:
    """The status has decided, so an answer that is no result fails only a step whose result is named."""
    outcome = _attached(scope, success, lambda: _parsed(body))
    return outcome if outcome.status == Status.SUCCESS or scope.run.result_keys else success


def member(result: Any, keys: Sequence[str]) -> Any:
    """Raises ValueError. In a list, a key is a position from 0."""
    for depth, key in enumerate(keys):
        if isinstance(result, list) and key.isdecimal() and int(key) < len(result):
            result = result[int(key)]
        elif isinstance(result, dict) and key in result:
            result = result[key]
        else:
            raise ValueError(phrase("it has no key {key!r}", key=".".join(keys[: depth + 1])))
    return result


def _attached(scope: RunScope, outcome: Outcome, read: Callable[[], object]) -> Outcome:
    if scope.run.parent_id is None or outcome.status != Status.SUCCESS:
        return outcome
    try:
        value = _checked(read(), scope.run.result_keys)
        whole, shown = json.dumps(value), json.dumps(_masked(value, scope.output.cleaned))
    except (OSError, ValueError) as error:
        return scope.failure(Reason.BAD_RESULT, str(error))._replace(exit_code=outcome.exit_code)
    except RecursionError:
        return scope.failure(Reason.BAD_RESULT, _TOO_DEEP)
    if value is None:
        return outcome
    result = StepResult(shown) if shown == whole else StepResult(shown, whole, scope.output.secrets)
    return outcome._replace(result=result)


def _checked(value: object, named: Sequence[Sequence[str]]) -> Any:
    """Gives it as later steps will get it."""
    try:
        text = json.dumps(value, allow_nan=False, ensure_ascii=False, separators=(",", ":"))
    except (TypeError, ValueError) as error:
        raise ValueError(phrase("it is not JSON. {error}.", error=str(error))) from None
    if len(text.encode(errors="replace")) > LARGEST:
        raise ValueError(_TOO_LARGE)
    value = json.loads(text)
    if _depth(value) > DEEPEST:
        raise ValueError(_TOO_DEEP)
    for keys in named:
        try:
            member(value, keys)
        except ValueError as error:
            raise ValueError(phrase("{error}, which a later step names.", error=str(error))) from None
    return value


def _depth(value: object) -> int:
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(_depth, value.values() if isinstance(value, dict) else value), default=0)


def _read(path: Path) -> bytes:
    """The worker may be root, so it reads only a plain file that is the command's own."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except FileNotFoundError:
        return b""
    with os.fdopen(descriptor, "rb") as file:
        found = os.fstat(descriptor)
        if not stat.S_ISREG(found.st_mode) or found.st_nlink > 1:
            raise ValueError(phrase("$JOB_RESULT is not a plain file."))
        return file.read(MOST_READ + 1)


def _parsed(written: bytes | str) -> Any:
    if len(written) > MOST_READ:
        raise ValueError(_TOO_LARGE)
    try:
        return json.loads(written, parse_constant=_not_json) if written.strip() else None
    except ValueError as error:
        raise ValueError(phrase("it is not JSON. {error}.", error=str(error))) from None


def _not_json(word: str) -> NoReturn:
    raise ValueError(f"It holds {word}")


def _masked(value: Any, cleaned: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {cleaned(key): _masked(item, cleaned) for key, item in value.items()}
    if isinstance(value, list):
        return [_masked(item, cleaned) for item in value]
    text = value if isinstance(value, str) else json.dumps(value)
    return value if cleaned(text) == text else cleaned(text)
