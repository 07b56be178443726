from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("executors", "0003_feature_floor"),
    ]

    operations = [
        migrations.CreateModel(
            name="KeyRing",
            fields=[
                ("boot_id", models.UUIDField(primary_key=True, serialize=False)),
                ("executor_uuid", models.UUIDField()),
                ("executor_name", models.CharField(max_length=200)),
                ("fingerprints", models.JSONField()),
                ("recorded_at", models.DateTimeField()),
            ],
        ),
        migrations.AddField(
            model_name="company",
            name="primary_owed_to",
            field=models.JSONField(editable=False, null=True),
        ),
    ]
