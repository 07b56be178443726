"""The trigger that keeps a worker below the feature floor from claiming and from closing runs.

A run with a claim token starts and ends without calling it, unless it is closed as lost.

SQLite loses a table's triggers when a migration rebuilds the table. Such a migration must create this again.
"""

from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

REFUSAL = "This database uses features of a newer version of Agenda. Upgrade this server."

FLOOR = "(SELECT MAX(level) FROM executors_featurefloor)"
LOST = "NEW.reason IN ('executor_offline', 'executor_restarted')"
CONCERNED = f"""
({LOST} OR NEW.claim_token IS NULL AND NEW.boot_id IS NOT NULL) AND NEW.status <> OLD.status
"""


def below_the_floor(closer_level: str) -> str:
    """A run is started and ended by its own boot, but any worker may close it as lost."""
    own_level = "(SELECT feature_level FROM executors_boot WHERE id = NEW.boot_id)"
    return f"{FLOOR} > COALESCE(CASE WHEN {LOST} THEN {closer_level} ELSE {own_level} END, 0)"


# Set by `executors.locking.locking` for each of its transactions.
POSTGRESQL_CLOSER = "NULLIF(current_setting('agenda.feature_level', true), '')::integer"
# SQLite has one executor. Once that is of a newer version, no older worker runs.
SQLITE_CLOSER = "(SELECT MAX(feature_level) FROM executors_boot)"

CREATE = {
    "postgresql": [
        f"""
        CREATE FUNCTION agenda_execution_floor() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN
          IF ({below_the_floor(POSTGRESQL_CLOSER)}) THEN RAISE EXCEPTION '{REFUSAL}'; END IF;
          RETURN NULL;
        END $$
        """,
        # AFTER, because a BEFORE trigger locks each updated row once more, even if its condition is false.
        f"""
        CREATE TRIGGER agenda_execution_floor AFTER UPDATE OF status ON orchestration_execution
        FOR EACH ROW WHEN ({CONCERNED}) EXECUTE FUNCTION agenda_execution_floor()
        """,
    ],
    "sqlite": [
        f"""
        CREATE TRIGGER agenda_execution_floor BEFORE UPDATE OF status ON orchestration_execution
        WHEN {CONCERNED} AND {below_the_floor(SQLITE_CLOSER)}
        BEGIN SELECT RAISE(ABORT, '{REFUSAL}'); END
        """
    ],
}
DROP = {
    "postgresql": "DROP FUNCTION agenda_execution_floor CASCADE",
    "sqlite": "DROP TRIGGER agenda_execution_floor",
}


def create_trigger(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    for statement in CREATE[schema_editor.connection.vendor]:
        schema_editor.execute(statement)


def drop_trigger(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    schema_editor.execute(DROP[schema_editor.connection.vendor])


class Migration(migrations.Migration):
    dependencies = [
        ("executors", "0003_feature_floor"),
        ("orchestration", "0002_claim_token"),
    ]

    operations = [migrations.RunPython(create_trigger, drop_trigger)]
