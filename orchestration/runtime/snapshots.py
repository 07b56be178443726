"""The oldest snapshot that is open in PostgreSQL. No row that has died since it was taken can be removed."""

from typing import NamedTuple

from orchestration.runtime import sql

# Another database's snapshots do not count, but its writing transactions do. A standby's sender has no
# database. PostgreSQL shows when a transaction began only to its own role, and to pg_read_all_stats.
_HOLDERS = """
SELECT backend_xmin AS xid, xact_start AS since FROM pg_stat_activity
WHERE (datname = current_database() OR datname IS NULL) AND backend_xmin IS NOT NULL
  AND pid NOT IN (SELECT pid FROM pg_stat_progress_vacuum)
UNION ALL SELECT backend_xid, xact_start FROM pg_stat_activity WHERE backend_xid IS NOT NULL
UNION ALL SELECT transaction, prepared FROM pg_prepared_xacts
UNION ALL SELECT xmin, NULL FROM pg_replication_slots WHERE xmin IS NOT NULL
"""
OLDEST_XID = f"SELECT xid::text FROM ({_HOLDERS}) h WHERE age(xid) > 0 ORDER BY age(xid) DESC LIMIT 1"
_AGE = f"""
SELECT GREATEST(EXTRACT(epoch FROM statement_timestamp() - MIN(since)), 0) AS seconds,
       GREATEST(MAX(age(xid)), 0) AS transactions
FROM ({_HOLDERS}) h
"""


class Age(NamedTuple):
    """`seconds` counts only the sessions that this role may look into. `transactions` counts them all."""

    seconds: float
    transactions: int


def oldest() -> Age:
    [(seconds, transactions)] = sql.run(_AGE, prepare=False)
    return Age(float(seconds), transactions)
