"""What one execution costs the database, and the rates at which that adds up to all it has."""

from benchmarks.bench import LARGE_BURST
from benchmarks.report.wording import table
from benchmarks.results import median

_DAY = 86400


def section(results):
    loads = {
        "In a burst": results.runs(f"burst-{LARGE_BURST}"),
        "At 100 a second": results.runs("soak"),
    }
    loads = {title: runs for title, runs in loads.items() if runs}
    if not loads:
        return ""
    lines = {
        "PostgreSQL's processor time": ("database_cpu", lambda cost: f"{cost * 1000:.2f} ms"),
        "Agenda's processor time": ("own_cpu", lambda cost: f"{cost * 1000:.2f} ms"),
        "Write-ahead log": ("wal_bytes", "{:,.0f} bytes".format),
        "Commits that wait for the disk": ("commits", "{:.2f}".format),
        "Executions a second that fill one database core": ("database_cpu", lambda cost: _rounded(1 / cost)),
        "Executions a second that fill 100 MB/s of log": ("wal_bytes", lambda cost: _rounded(1e8 / cost)),
    }
    rows = [
        [title, *(shown(median(runs, figure)) for runs in loads.values())]
        for title, (figure, shown) in lines.items()
    ]
    return "\n\n".join(filter(None, [table(["For each execution", *loads], rows), _storage(results)]))


def _storage(results):
    if not (windows := results.runs("soak")):
        return ""
    size = median(windows, "row_bytes")
    return (
        f"History grows by {size:,.0f} bytes an execution, indexes included. Kept for the default 30 days,\n"
        f"100 executions a second come to {size * 100 * _DAY * 30 / 1e9:,.0f} GB."
    )


def _rounded(rate):
    return f"{float(f'{rate:.2g}'):,.0f}"
