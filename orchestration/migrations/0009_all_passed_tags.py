from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("orchestration", "0008_versions_and_submissions"),
    ]

    operations = [
        migrations.AddField(
            model_name="execution",
            name="all_passed_tags",
            field=models.JSONField(null=True),
        ),
    ]
