from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("orchestration", "0004_aborted_event_and_incident_slot"),
    ]

    operations = [
        migrations.AddField(
            model_name="execution",
            name="retry_call",
            field=models.TextField(null=True),
        ),
    ]
