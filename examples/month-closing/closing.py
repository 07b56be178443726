"""The steps of a month's closing. The ERP is a folder, `books`."""

import json
import time
from datetime import timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

from scheduler_project import JobContext, job

BOOKS = Path(__file__).with_name("books")
LEDGER = BOOKS / "ledger.json"


def month_before(ctx: JobContext) -> str:
    """From the slot, not from the clock, so that a retry or a backfill works on the right month."""
    slot = ctx.scheduled_at.astimezone(ZoneInfo("America/Sao_Paulo"))
    return f"{slot.replace(day=1) - timedelta(days=1):%Y-%m}"


@job("closing.fetch_ledger")
def fetch_ledger(ctx: JobContext) -> None:
    if ctx.attempt < 3:
        raise ConnectionError("the ledger server is still starting")
    BOOKS.mkdir(exist_ok=True)
    entries = {"bank": [12_000, -4_500, 800], "stock": [3_000, -1_250]}
    LEDGER.write_text(json.dumps({"month": month_before(ctx), "entries": entries}))
    ctx.log.info("Fetched the ledger of %s.", month_before(ctx))


@job("closing.reconcile")
def reconcile(ctx: JobContext, account: str) -> None:
    entries = json.loads(LEDGER.read_text())["entries"][account]
    for done in range(len(entries)):
        ctx.progress(done / len(entries), f"entry {done + 1} of {len(entries)}")
        time.sleep(0.2)  # The ERP takes its time.
    (BOOKS / f"{account}.balance").write_text(str(sum(entries)))


@job("closing.close_books")
def close_books(ctx: JobContext) -> None:
    ledger = json.loads(LEDGER.read_text())
    balances = {account: int((BOOKS / f"{account}.balance").read_text()) for account in ledger["entries"]}
    (BOOKS / f"{ledger['month']}.closed").write_text(json.dumps(balances))
    ctx.log.info("Closed %s.", ledger["month"])


@job("closing.report")
def report(ctx: JobContext) -> None:
    closed = BOOKS / f"{month_before(ctx)}.closed"
    if not closed.exists():
        raise RuntimeError(f"the books of {month_before(ctx)} are not closed")
    for account, balance in json.loads(closed.read_text()).items():
        print(f"{month_before(ctx)} {account}: {balance:,}")
