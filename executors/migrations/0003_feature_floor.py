"""The floor, and the triggers that keep a boot below it from registering and from pinging.

Such a ping changes no row, which every version takes as the order to shut down. Signing off stays allowed.

SQLite loses a table's triggers when a migration rebuilds the table, and cannot rebuild a table that another
one's trigger reads. Such a migration must drop these triggers first, and create them again afterwards.
"""

from django.apps.registry import Apps
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

REFUSAL = "This database uses features of a newer version of Agenda. Upgrade this server."
LEVEL_LOCK = int.from_bytes(b"agfl")

FLOOR = "(SELECT MAX(level) FROM executors_featurefloor)"
BOOT_LEVEL = "COALESCE((SELECT feature_level FROM executors_boot WHERE id = NEW.boot_id), 0)"
ALIVE = "NEW.alive_until > NEW.pinged_at"

CREATE = {
    "postgresql": [
        f"""
        CREATE FUNCTION agenda_executor_floor() RETURNS trigger LANGUAGE plpgsql AS $$
        DECLARE boot_level integer := {BOOT_LEVEL};
        BEGIN
          PERFORM pg_advisory_xact_lock_shared({LEVEL_LOCK}, boot_level);
          IF {FLOOR} > boot_level THEN
            IF TG_OP = 'UPDATE' AND NEW.boot_id = OLD.boot_id THEN RETURN NULL; END IF;
            RAISE EXCEPTION '{REFUSAL}';
          END IF;
          RETURN NEW;
        END $$
        """,
        f"""
        CREATE TRIGGER agenda_executor_floor BEFORE INSERT OR UPDATE OF boot_id, pinged_at
        ON executors_executor FOR EACH ROW WHEN ({ALIVE}) EXECUTE FUNCTION agenda_executor_floor()
        """,
    ],
    "sqlite": [
        f"""
        CREATE TRIGGER agenda_executor_floor_insert BEFORE INSERT ON executors_executor
        WHEN {ALIVE} AND {FLOOR} > {BOOT_LEVEL}
        BEGIN SELECT RAISE(ABORT, '{REFUSAL}'); END
        """,
        f"""
        CREATE TRIGGER agenda_executor_floor_update BEFORE UPDATE OF boot_id, pinged_at ON executors_executor
        WHEN {ALIVE} AND {FLOOR} > {BOOT_LEVEL}
        BEGIN
          SELECT RAISE(IGNORE) WHERE NEW.boot_id = OLD.boot_id;
          SELECT RAISE(ABORT, '{REFUSAL}');
        END
        """,
    ],
}
DROP = {
    "postgresql": ["DROP FUNCTION agenda_executor_floor CASCADE"],
    "sqlite": ["DROP TRIGGER agenda_executor_floor_insert", "DROP TRIGGER agenda_executor_floor_update"],
}


def create_triggers(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    for statement in CREATE[schema_editor.connection.vendor]:
        schema_editor.execute(statement)


def drop_triggers(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    for statement in DROP[schema_editor.connection.vendor]:
        schema_editor.execute(statement)


class Migration(migrations.Migration):
    dependencies = [
        ("executors", "0002_boots_and_processes"),
    ]

    operations = [
        migrations.CreateModel(
            name="FeatureFloor",
            fields=[("level", models.PositiveIntegerField(primary_key=True, serialize=False))],
        ),
        migrations.RunPython(create_triggers, drop_triggers),
    ]
