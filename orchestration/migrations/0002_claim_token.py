from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("orchestration", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="execution",
            name="claim_token",
            field=models.BigIntegerField(null=True),
        ),
    ]
