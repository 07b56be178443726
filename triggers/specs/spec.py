"""What every part of a definition has in common."""

from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import islice
from typing import Any, ClassVar, NamedTuple, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    ModelWrapValidatorHandler,
    ValidationError,
    ValidationInfo,
    model_validator,
)
from pydantic_core import ErrorDetails, PydanticKnownError

from executors.errors import phrase, suggestion
from triggers.specs.faults import MOST_FAULTS, Invalid, UnknownKey, WrongKey, as_details, joined
from triggers.specs.text import meant
from triggers.specs.values import keyword


@dataclass(slots=True)
class _Tally:
    """The faults that one `parse` has found so far."""

    faults: int = 0


class _Keys(NamedTuple):
    """`known` is by the fields' own spelling. `misspelt` is true if an unknown key looks like a known one."""

    known: dict[str, object]
    faults: list[WrongKey]
    misspelt: bool


class Spec(BaseModel):
    """Keys may come in any letter case. A key with no value counts as left out."""

    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    # Shown to whoever gives something other than a mapping.
    example: ClassVar[str]
    # What to say about a key that people expect here, but that is spelled differently or belongs elsewhere.
    hints: ClassVar[Mapping[str, str]] = {}

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "example" not in vars(cls):  # It is only a base of other specs.
            return
        # The validator that is declared last runs around the others, and so sees their faults too.
        around: Any = classmethod(lambda cls, data, read, info: cls._with_all_faults(data, read, info))
        setattr(cls, f"_around_{cls.__name__}", model_validator(mode="wrap")(around))

    @classmethod
    def parse(cls, data: object) -> Self:
        """From the job file's form. Raises Invalid."""
        try:
            return cls.model_validate(data, context=_Tally())
        except ValidationError as error:
            raise Invalid.of_validation(error) from None

    def as_data(self) -> dict[str, Any]:
        """The job file's form, in JSON's types, without the keys that have their default."""
        return self.model_dump(mode="json", exclude_defaults=True)

    @property
    def as_typed(self) -> Mapping[str, object]:
        """Each key's value before it was read, for `surprises`. Empty in a spec made from stored rows."""
        return vars(self).get("_typed") or {}

    @classmethod
    def _spelled_out(cls, data: object) -> object:
        """The mapping that a short form stands for."""
        return data

    @classmethod
    def _faults_across(cls, typed: Mapping[str, object]) -> list[WrongKey]:
        """Checks that span several keys and, unlike a validator, run even if one of those is faulty."""
        return []

    @classmethod
    def _with_all_faults(
        cls, data: object, read: ModelWrapValidatorHandler[Self], info: ValidationInfo
    ) -> Self:
        if isinstance(data, cls):
            return data
        tally = info.context if isinstance(info.context, _Tally) else _Tally()
        if (earlier := tally.faults) >= MOST_FAULTS:
            # Nobody will see this error. Reading on would keep one for every fault of a huge file.
            raise PydanticKnownError("missing")
        data = cls._spelled_out(data)
        if not isinstance(data, Mapping):
            tally.faults += 1
            raise ValueError(phrase("Expected keys with their values, as in {example}.", example=cls.example))
        keys = cls._sorted_keys(data)
        errors = list(map(as_details, keys.faults))
        try:
            spec = read({key: value for key, value in keys.known.items() if meant(value) is not None})
        except ValidationError as error:
            found = error.errors(include_url=False, include_input=False)
            errors += islice((e for e in found if not (keys.misspelt and _is_absence(e))), MOST_FAULTS)
        errors += map(as_details, cls._faults_across(keys.known))
        if errors:
            tally.faults = earlier + len(errors)
            raise joined(cls.__name__, errors)
        # Beside the fields, where pydantic neither compares nor writes it.
        vars(spec)["_typed"] = keys.known
        return spec

    @classmethod
    def _sorted_keys(cls, data: Mapping[Any, object]) -> _Keys:
        fields, misspelt = cls.model_fields, False
        known: dict[str, object] = {}
        faults: list[WrongKey] = []
        for typed, value in data.items():
            key = typed if typed in fields else keyword(str(typed))
            if key in fields and key not in known:
                known[key] = value
            elif len(faults) == MOST_FAULTS:
                continue
            elif key in known:
                faults.append(WrongKey(phrase("{key!r} is given twice. Keep one.", key=key), typed))
            else:
                advice = " " + cls.hints[key] if key in cls.hints else suggestion(key[:60], fields)
                misspelt |= key in cls.hints or bool(get_close_matches(key[:60], fields, cutoff=0.75))
                advice = advice or phrase(" The keys here are {fields}.", fields=", ".join(fields))
                faults.append(
                    UnknownKey(
                        phrase("Unknown key {typed!r}.{advice}", typed=str(typed)[:60], advice=advice),
                        str(typed),
                    )
                )
        return _Keys(known, faults, misspelt)


def _is_absence(details: ErrorDetails) -> bool:
    """Whether it says that this mapping lacks a key, which a misspelt key would explain."""
    if details["type"] == "missing":
        return len(details["loc"]) == 1
    return not details["loc"] and not isinstance(details.get("ctx", {}).get("error"), WrongKey)
