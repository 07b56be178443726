"""The statements of firing."""

from orchestration.models.one_offs import IS_LIVE
from orchestration.running.run import POOL_KINDS
from orchestration.runtime.sql import NOW, either, one_of, table_from

# As a subquery, the status is unknown to the planner. Or statistics from before the first one-off would lead
# it through all of `execution_one_off_to_come`, which is not in the order of time.
ONE_OFFS_TO_COME = f"orchestration_execution WHERE {IS_LIVE} AND status = (SELECT 'SCHEDULED')"

NEXT_FIRE = f"""
SELECT {NOW} AS now, MIN(next_fire_at) AS earliest,
  (SELECT due_at FROM {ONE_OFFS_TO_COME} AND due_at >= %(since)s ORDER BY due_at LIMIT 1) AS first_one_off
FROM triggers_trigger
WHERE next_fire_at >= %(since)s AND NOT id {one_of("failing")}
"""

# None while a worker of version 0.1.0 is online: Beat would have to wait out their lead in its transaction.
COUNT_TO_MAKE_AHEAD = f"""
SELECT COUNT(*) FROM (SELECT 1 FROM triggers_trigger WHERE next_fire_at = %(due)s LIMIT %(limit)s) due
WHERE NOT EXISTS (SELECT 1 FROM executors_executor
                  WHERE COALESCE(processes, 0) = 0 AND responsive_until > {NOW})
"""

# The fields of `firing.Due`, and then those of its `Schedule`.
LOCK_DUE = f"""
SELECT t.id AS trigger_id, t.next_fire_at, t.misfire, t.tags AS trigger_tags, t.params,
       j.id AS job_id, j.name AS job_name, j.company_id, j.tags AS job_tags, j.fallback_to_primary,
       j.start_deadline,
       CASE WHEN j.kind IN {POOL_KINDS} THEN j.kind || ':' || j.target ELSE '' END AS handler,
       t.cron, t.every, t.at, t.business_day, t.time, t.anchor, t.timezone, t.start_at, t.end_at,
       t.on_closed_day, t.shift,
       (SELECT definition FROM triggers_calendar WHERE id = t.calendar_id) AS calendar
FROM triggers_trigger t JOIN triggers_job j ON j.id = t.job_id
WHERE t.next_fire_at BETWEEN %(since)s AND %(now)s
  AND NOT j.company_id {one_of("passed")} AND NOT t.id {one_of("failing")}
ORDER BY t.next_fire_at LIMIT %(limit)s {either("FOR UPDATE OF t SKIP LOCKED")}
"""

ADVANCE_TRIGGERS = f"""
UPDATE triggers_trigger
SET next_fire_at = fires.next, state = CASE WHEN fires.next IS NULL THEN 'COMPLETE' ELSE state END
FROM {table_from("fires", trigger_id="bigint", next="timestamptz")}
WHERE triggers_trigger.id = fires.trigger_id
"""
