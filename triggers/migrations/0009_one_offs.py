from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("triggers", "0008_shared_semaphores"),
    ]

    operations = [
        migrations.AddField(
            model_name="job",
            name="for_handler",
            field=models.BooleanField(db_default=False),
        ),
    ]
