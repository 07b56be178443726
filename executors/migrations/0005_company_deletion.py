from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("executors", "0004_key_rings_and_owed_roles")]

    operations = [
        migrations.AddField(
            model_name="company", name="deleted_at", field=models.DateTimeField(editable=False, null=True)
        )
    ]
