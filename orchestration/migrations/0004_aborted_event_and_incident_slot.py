from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("orchestration", "0003_feature_floor"),
    ]

    operations = [
        migrations.AddField(
            model_name="incident",
            name="slot",
            field=models.DateTimeField(null=True),
        ),
        migrations.AlterField(
            model_name="delivery",
            name="event",
            field=models.CharField(
                choices=[
                    ("failed", "Failed"),
                    ("missed", "Missed"),
                    ("aborted", "Aborted at a gate"),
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
