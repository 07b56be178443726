import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("executors", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="executor",
            name="processes",
            field=models.PositiveIntegerField(null=True),
        ),
        migrations.AlterField(
            model_name="executor",
            name="concurrency",
            field=models.PositiveIntegerField(default=1),
        ),
        migrations.CreateModel(
            name="Boot",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("feature_level", models.PositiveIntegerField()),
                ("pinged_at", models.DateTimeField()),
                ("alive_until", models.DateTimeField()),
                (
                    "executor",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="boots",
                        to="executors.executor",
                    ),
                ),
            ],
        ),
    ]
