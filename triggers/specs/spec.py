"""What every part of a definition has in common."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from executors.errors import suggestion
from triggers.specs.faults import Invalid, WrongKey
from triggers.specs.text import meant
from triggers.specs.values import keyword


class Spec(BaseModel):
    """Keys may come in any letter case. A key with no value counts as left out."""

    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    # Shown to whoever gives something other than a mapping.
    example: ClassVar[str]
    # What to say about a key that people expect here, but that is spelled differently or belongs elsewhere.
    hints: ClassVar[Mapping[str, str]] = {}

    @classmethod
    def parse(cls, data: object) -> Self:
        """From the job file's form. Raises Invalid."""
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            raise Invalid.of_validation(error) from None

    def as_data(self) -> dict[str, Any]:
        """The job file's form, in JSON's types, without the keys that have their default."""
        return self.model_dump(mode="json", exclude_defaults=True)

    @classmethod
    def _spelled_out(cls, data: object) -> object:
        """The mapping that a short form stands for."""
        return data

    @model_validator(mode="before")
    @classmethod
    def _with_known_keys(cls, data: object) -> object:
        if isinstance(data, cls):
            return data
        data = cls._spelled_out(data)
        if not isinstance(data, Mapping):
            raise ValueError(f"Expected keys with their values, as in {cls.example}.")
        fields, given = cls.model_fields, {}
        for typed, value in data.items():
            key = typed if typed in fields else keyword(str(typed))
            if key not in fields:
                advice = f" {cls.hints[key]}" if key in cls.hints else suggestion(key[:60], fields)
                advice = advice or f" The keys here are {', '.join(fields)}."
                raise WrongKey(f"Unknown key {str(typed)[:60]!r}.{advice}", str(typed))
            if key in given:
                raise WrongKey(f"{key!r} is given twice. Keep one.", typed)
            given[key] = value
        return {key: value for key, value in given.items() if meant(value) is not None}
