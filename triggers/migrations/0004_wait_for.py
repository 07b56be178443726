from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("triggers", "0003_steps"),
    ]

    operations = [
        migrations.AddField(
            model_name="job",
            name="wait_for",
            field=models.JSONField(blank=True, null=True),
        ),
    ]
