"""The Python steps of a month's closing. What one returns is its result, which later steps are handed."""

from datetime import timedelta
from zoneinfo import ZoneInfo

from scheduler_project import JobContext, job

ENTRIES = {"main": [12_000, -4_500, 800], "branch": [3_000, -1_250]}


@job("closing.extract")
def extract(ctx: JobContext, ledger: str) -> dict[str, object]:
    if ctx.attempt < 2:
        raise ConnectionError("the ledger server is still starting")
    # From the slot, not from the clock, so that a retry or a backfill works on the right month.
    slot = ctx.scheduled_at.astimezone(ZoneInfo("America/Sao_Paulo"))
    month = f"{slot.replace(day=1) - timedelta(days=1):%Y-%m}"
    ctx.log.info("Read the %s ledger of %s.", ledger, month)
    return {"month": month, "total": sum(ENTRIES[ledger])}


@job("closing.close_books")
def close_books(ctx: JobContext, month: str, erp: int, bank: int) -> dict[str, int]:
    if erp != bank:
        raise ValueError(f"the ERP has {erp:,} for {month}, and the bank {bank:,}")
    ctx.log.info("Closed %s.", month)
    return {"balance": erp}
