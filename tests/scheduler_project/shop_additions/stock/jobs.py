"""What the shop goes on to write, once it has adopted Agenda. The reminder comes from docs/python.md."""

from collections.abc import Iterator
from contextlib import nullcontext
from contextvars import ContextVar
from decimal import Decimal
from uuid import UUID

from django.db import transaction
from pydantic import BaseModel

from scheduler_project import JobContext, around_job, job

from .models import Count

branch: ContextVar[str] = ContextVar("branch")


class Line(BaseModel):
    item: UUID
    price: Decimal


@around_job
def in_the_companys_branch(ctx: JobContext) -> Iterator[None]:
    token = branch.set(ctx.company)
    try:
        with nullcontext() if ctx.job == "remind" else transaction.atomic():
            yield
    finally:
        branch.reset(token)


@job("restock")
async def restock(ctx: JobContext, line: Line) -> str:
    await Count.objects.acreate(shelf=f"{branch.get()} {line.item.int} {line.price * 2}")
    supplier = ctx.secret("SUPPLIER")
    if line.price < 0:
        raise ValueError(f"{supplier} sells nothing at that price")
    return str(line.price)


@job("audit", cron="0 6 1 1 *", retries={"attempts": 2, "delay": "1h"})
def audit(ctx: JobContext) -> None:
    if ctx.attempt == 1:
        raise ConnectionError("the ledger is away")
