import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("executors", "0004_key_rings_and_owed_roles"),
        ("orchestration", "0010_translated_details"),
        ("triggers", "0002_name_lock"),
    ]

    operations = [
        migrations.AddField(
            model_name="execution",
            name="graph",
            field=models.JSONField(null=True),
        ),
        migrations.AddField(
            model_name="execution",
            name="parent",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="+",
                to="orchestration.execution",
            ),
        ),
        migrations.AddField(
            model_name="execution",
            name="result",
            field=models.TextField(null=True),
        ),
        migrations.AddField(
            model_name="execution",
            name="sealed_result",
            field=models.TextField(null=True),
        ),
        migrations.AddField(
            model_name="execution",
            name="step",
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
                ],
                db_default="schedule",
                max_length=10,
                verbose_name="cause",
            ),
        ),
        migrations.AddConstraint(
            model_name="execution",
            constraint=models.UniqueConstraint(
                condition=models.Q(("parent__isnull", False)),
                fields=("parent", "step", "attempt"),
                name="one_start_per_step",
            ),
        ),
    ]
