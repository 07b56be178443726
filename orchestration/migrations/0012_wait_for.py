from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("orchestration", "0011_steps"),
    ]

    operations = [
        migrations.AddField(
            model_name="execution",
            name="wait_ended_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="execution",
            name="wait_for",
            field=models.JSONField(null=True),
        ),
        migrations.AddField(
            model_name="execution",
            name="wait_state",
            field=models.JSONField(null=True),
        ),
        migrations.AddField(
            model_name="execution",
            name="watcher_id",
            field=models.BigIntegerField(null=True),
        ),
        migrations.AlterField(
            model_name="delivery",
            name="event",
            field=models.CharField(
                choices=[
                    ("failed", "Failed"),
                    ("missed", "Missed"),
                    ("aborted", "Aborted at a gate"),
                    ("approval_needed", "Approval needed"),
                    ("running_long", "Running too long"),
                    ("no_success", "No recent success"),
                    ("executor_offline", "Executor offline"),
                    ("recovered", "Recovered"),
                    ("test", "Test"),
                ],
                max_length=20,
                verbose_name="event",
            ),
        ),
        migrations.AlterField(
            model_name="incident",
            name="event",
            field=models.CharField(
                choices=[
                    ("failed", "Failed"),
                    ("missed", "Missed"),
                    ("aborted", "Aborted at a gate"),
                    ("approval_needed", "Approval needed"),
                    ("running_long", "Running too long"),
                    ("no_success", "No recent success"),
                    ("executor_offline", "Executor offline"),
                    ("recovered", "Recovered"),
                    ("test", "Test"),
                ],
                max_length=20,
            ),
        ),
    ]
