"""How a one-off is told from other executions, and how it keeps out of their way until it is due."""

from datetime import UTC, datetime

from django.db.models import BooleanField, Func, Q

# The `prepared_at` of a one-off that is not yet due. History is indexed by that column, so any number of
# them sit before its beginning, where no search of a period or of the newest rows comes.
UNPREPARED = datetime(1970, 1, 1, tzinfo=UTC)
# All rows but those. It bounds an index's range, where a test of the status would read each of them.
PREPARED = Q(prepared_at__gt=UNPREPARED)

# Indexes are defined by these texts, and serve only statements that repeat them. So they must never change.
# Neither condition implies another index's, which stale statistics could lead a search to walk instead.
IS_LIVE = "one_off_key IS NOT NULL AND status IN ('SCHEDULED', 'PREPARING', 'RUNNING')"
HAS_A_LIVE_KEY = "one_off_key > '' AND status || '' IN ('SCHEDULED', 'PREPARING', 'RUNNING')"
# Of one key, one execution may run (-1), and one may wait for its first attempt (0). Retries are apart.
KEY_PHASE = "CASE WHEN started_at IS NULL THEN COALESCE(previous_id, 0) ELSE -1 END"

# The ids of those that wait or run. The order keeps it on their index.
DUE_IDS = f"""
SELECT id FROM orchestration_execution WHERE {IS_LIVE} AND status IN ('PREPARING', 'RUNNING')
ORDER BY status, due_at
"""


def as_filter(condition: str) -> Q:
    return Q(Func(template=condition, output_field=BooleanField()))
