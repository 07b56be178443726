from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("orchestration", "0014_shared_alerts"),
    ]

    operations = [
        migrations.AddField(
            model_name="execution",
            name="one_off_key",
            field=models.CharField(max_length=200, null=True),
        ),
        migrations.AlterField(
            model_name="execution",
            name="cause",
            field=models.CharField(
                choices=[
                    ("schedule", "Schedule"),
                    ("catch_up", "Catch-up"),
                    ("manual", "Run now"),
                    ("chain", "Chain"),
                    ("retry", "Retry"),
                    ("rerun", "Rerun of a lost run"),
                    ("replay", "Replay"),
                    ("backfill", "Backfill"),
                    ("step", "Step of a run"),
                    ("one_off", "One-off"),
                ],
                db_default="schedule",
                max_length=10,
                verbose_name="cause",
            ),
        ),
        migrations.AddIndex(
            model_name="execution",
            index=models.Index(
                condition=models.Q(
                    models.Func(
                        output_field=models.BooleanField(),
                        template="one_off_key IS NOT NULL "
                        "AND status IN ('SCHEDULED', 'PREPARING', 'RUNNING')",
                    )
                ),
                fields=["status", "due_at"],
                name="execution_one_off_live",
            ),
        ),
        migrations.AddIndex(
            model_name="execution",
            index=models.Index(
                condition=models.Q(("status", "SCHEDULED")),
                fields=["company", "job_name", "due_at", "id"],
                name="execution_one_off_to_come",
            ),
        ),
        migrations.AddConstraint(
            model_name="execution",
            constraint=models.UniqueConstraint(
                models.F("company"),
                models.F("job_name"),
                models.F("one_off_key"),
                models.Func(
                    output_field=models.BigIntegerField(),
                    template="CASE WHEN started_at IS NULL THEN COALESCE(previous_id, 0) ELSE -1 END",
                ),
                condition=models.Q(
                    models.Func(
                        output_field=models.BooleanField(),
                        template="one_off_key > '' AND status || '' IN ('SCHEDULED', 'PREPARING', 'RUNNING')",
                    )
                ),
                name="one_off_per_key",
            ),
        ),
    ]
