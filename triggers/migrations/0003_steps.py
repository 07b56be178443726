import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("executors", "0004_key_rings_and_owed_roles"),
        ("triggers", "0002_name_lock"),
    ]

    operations = [
        migrations.AddField(
            model_name="job",
            name="parent",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="triggers.job",
            ),
        ),
        migrations.AddField(
            model_name="job",
            name="retired_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="job",
            name="step",
            field=models.JSONField(null=True),
        ),
        migrations.AlterField(
            model_name="job",
            name="kind",
            field=models.CharField(
                choices=[
                    ("command", "Command"),
                    ("python", "Python function"),
                    ("task", "Celery task"),
                    ("http", "HTTP request"),
                    ("steps", "Steps"),
                ],
                max_length=10,
                verbose_name="kind",
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                condition=models.Q(("parent__isnull", False)), fields=["parent"], name="job_steps"
            ),
        ),
    ]
