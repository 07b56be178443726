"""A handler's annotations check and convert its parameters."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from uuid import UUID

import pytest
from pydantic import BaseModel, ConfigDict, Field, SecretStr
from typing_extensions import TypedDict

from scheduler_project import Refused, job, testing


class Size(Enum):
    SMALL = "small"


class Order(BaseModel):
    model_config = ConfigDict(strict=True)

    day: date
    total: Decimal = Field(alias="sum")


class Login(BaseModel):
    password: SecretStr


@dataclass
class Box:
    size: Size


class Options(TypedDict):
    since: date


class Unknown:
    pass


def echoing(annotation, **default):
    def echo(ctx, value):
        return value

    echo.__annotations__ = {"ctx": "NotImported", "value": annotation}
    echo.__defaults__ = tuple(default.values()) or None
    return job("echo")(echo)


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (date, date(2027, 3, 1)),
        ("date | None", date(2027, 3, 1)),
        (datetime, datetime(2027, 3, 1, 12, 0, 0, 5, UTC)),
        (timedelta, timedelta(days=1, seconds=3)),
        (UUID, UUID(int=7)),
        (Decimal, Decimal("0.10000000000000000001")),
        (Size, Size.SMALL),
        (Order, Order(day=date(2027, 3, 1), sum=Decimal("1.10"))),
        (Box, Box(Size.SMALL)),
        (set[UUID], {UUID(int=1), UUID(int=2)}),
        (dict[int, list[date]], {1: [date(2027, 3, 1)]}),
        (str, "007"),
    ],
)
def test_a_value_arrives_as_it_was_given(annotation, value):
    arrived = testing.run(echoing(annotation), {"value": value}).result
    assert (arrived, type(arrived)) == (value, type(value))


@pytest.mark.parametrize(
    ("annotation", "stored", "arrives"),
    [
        (date, "2027-03-01", date(2027, 3, 1)),
        (Decimal, 1.1, Decimal("1.1")),
        (int, "12", 12),
        (Iterable[int], [1, 2], [1, 2]),
        (Options, {"since": "2027-03-01", "more": 1}, {"since": date(2027, 3, 1), "more": 1}),
        (Unknown, "as it is", "as it is"),
        ("OnlyForMypy", "as it is", "as it is"),
    ],
)
def test_what_a_job_file_says_is_converted_and_loses_nothing(annotation, stored, arrives):
    assert testing.run(echoing(annotation), {"value": stored}).result == arrives


def test_none_fits_a_parameter_whose_default_it_is():
    assert testing.run(echoing(str, value=None), {"value": None}).result is None


def test_arguments_by_position_and_further_ones_are_converted_too():
    @job("many")
    def many(ctx, first: date, /, *more: int, **sizes: Size):
        return first, more, sizes

    ran = testing.run(many, {"box": "small"}, args=["2027-03-01", "1", "2"])
    assert ran.result == (date(2027, 3, 1), (1, 2), {"box": Size.SMALL})


@pytest.mark.parametrize(
    ("annotation", "params", "message"),
    [
        (date, {"valeu": "2027-03-01"}, "echo has no parameter 'valeu'. Did you mean 'value'?"),
        (date, {"value": "2027-03-01", "ctx": 1}, "echo has no parameter 'ctx'."),
        (date, {}, "echo needs the parameter 'value'."),
        (
            date,
            {"value": "tomorrow"},
            "The parameter 'value' does not fit echo: Input should be a valid date",
        ),
        (
            Order,
            {"value": {"day": "2027-03-01"}},
            "The parameter 'value.sum' does not fit echo: Field required.",
        ),
        (Login, {"value": Login(password="p")}, "'value' holds a SecretStr, which cannot be stored."),
        (Unknown, {"value": Unknown()}, "A Unknown cannot be stored."),
    ],
)
def test_a_mistake_is_named(annotation, params, message):
    with pytest.raises(Refused) as refusal:
        testing.run(echoing(annotation), params)
    assert message in str(refusal.value)


def test_a_secret_is_converted_and_never_quoted():
    handler, params = echoing(int), {"value": {"secret": "PIN"}}
    assert testing.run(handler, params, secrets={"PIN": "4711"}).result == 4711
    with pytest.raises(Refused) as refusal:
        testing.run(handler, params, secrets={"PIN": "no-number"})
    assert "no-number" not in str(refusal.value)


def test_a_decorator_may_supply_a_parameter():
    def with_ledger(function):
        return functools.wraps(function)(lambda ctx, **params: function(ctx, ledger="main", **params))

    @job("close")
    @with_ledger
    def close(ctx, day: date, ledger: str):
        return day, ledger

    assert testing.run(close, {"day": "2027-03-01"}).result == (date(2027, 3, 1), "main")
