import datetime

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("executors", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Calendar",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=200, verbose_name="name")),
                ("definition", models.JSONField(default=dict)),
                (
                    "company",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="calendars",
                        to="executors.company",
                        verbose_name="company",
                    ),
                ),
            ],
            options={
                "verbose_name": "calendar",
                "verbose_name_plural": "calendars",
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="Job",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=200, verbose_name="name")),
                ("description", models.TextField(blank=True, verbose_name="description")),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("command", "Command"),
                            ("python", "Python function"),
                            ("task", "Celery task"),
                            ("http", "HTTP request"),
                        ],
                        max_length=10,
                        verbose_name="kind",
                    ),
                ),
                ("target", models.TextField(verbose_name="target")),
                ("options", models.JSONField(blank=True, default=dict)),
                ("params", models.JSONField(blank=True, default=dict, verbose_name="parameters")),
                ("tags", models.JSONField(blank=True, default=list, verbose_name="tags")),
                ("fallback_to_primary", models.BooleanField(default=True)),
                (
                    "overlap",
                    models.CharField(
                        choices=[
                            ("forbid", "Abort the new run"),
                            ("allow", "Run side by side"),
                            ("queue", "Wait for the running one"),
                            ("replace", "Stop the running one"),
                        ],
                        default="forbid",
                        max_length=10,
                    ),
                ),
                (
                    "when_full",
                    models.CharField(
                        choices=[("abort", "Abort"), ("wait", "Wait")], default="abort", max_length=10
                    ),
                ),
                ("timeout", models.FloatField(blank=True, null=True)),
                ("start_deadline", models.FloatField(blank=True, null=True)),
                ("max_attempts", models.PositiveIntegerField(default=1)),
                ("retry_delay", models.FloatField(default=30)),
                ("rerun_if_lost", models.BooleanField(default=False)),
                ("paused", models.BooleanField(default=False, verbose_name="paused")),
                ("declared_in_code", models.BooleanField(default=False)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                (
                    "company",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="jobs",
                        to="executors.company",
                        verbose_name="company",
                    ),
                ),
            ],
            options={
                "verbose_name": "job",
                "verbose_name_plural": "jobs",
            },
        ),
        migrations.CreateModel(
            name="AlertRule",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("definition", models.JSONField()),
                ("watches_executors", models.BooleanField(default=False)),
                ("quiet_since", models.DateTimeField(null=True)),
                ("check_at", models.DateTimeField(db_index=True, null=True)),
                (
                    "company",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="alert_rules",
                        to="executors.company",
                    ),
                ),
                (
                    "job",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="alert_rules",
                        to="triggers.job",
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="Link",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("succeeded_execution_id", models.BigIntegerField(blank=True, null=True)),
                (
                    "after",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.RESTRICT,
                        related_name="followers",
                        to="triggers.job",
                    ),
                ),
                (
                    "job",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="links", to="triggers.job"
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="Origin",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("kind", models.CharField(max_length=20)),
                ("filename", models.TextField(blank=True)),
                ("identity", models.CharField(max_length=64)),
                ("source_digest", models.CharField(max_length=64)),
                ("job_digest", models.CharField(max_length=64)),
                ("paused", models.BooleanField()),
                (
                    "job",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE, related_name="origin", to="triggers.job"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Semaphore",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=200, verbose_name="name")),
                ("capacity", models.PositiveIntegerField(verbose_name="limit")),
                (
                    "company",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="semaphores",
                        to="executors.company",
                        verbose_name="company",
                    ),
                ),
            ],
            options={
                "verbose_name": "semaphore",
                "verbose_name_plural": "semaphores",
                "ordering": ["name"],
            },
        ),
        migrations.AddField(
            model_name="job",
            name="semaphores",
            field=models.ManyToManyField(blank=True, related_name="jobs", to="triggers.semaphore"),
        ),
        migrations.CreateModel(
            name="Trigger",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(blank=True, max_length=200, verbose_name="name")),
                ("position", models.PositiveIntegerField(default=0)),
                ("cron", models.TextField(blank=True)),
                ("every", models.FloatField(blank=True, null=True)),
                ("at", models.DateTimeField(blank=True, null=True)),
                ("business_day", models.SmallIntegerField(blank=True, null=True)),
                ("time", models.TimeField(blank=True, null=True)),
                ("anchor", models.DateTimeField(blank=True, null=True)),
                ("timezone", models.CharField(max_length=64)),
                ("start_at", models.DateTimeField(blank=True, null=True)),
                ("end_at", models.DateTimeField(blank=True, null=True)),
                (
                    "on_closed_day",
                    models.CharField(
                        choices=[
                            ("skip", "Skip"),
                            ("next", "Move to the next open day"),
                            ("previous", "Move to the previous open day"),
                        ],
                        default="skip",
                        max_length=10,
                    ),
                ),
                ("spread", models.DurationField(default=datetime.timedelta)),
                ("shift", models.PositiveIntegerField(default=0)),
                (
                    "misfire",
                    models.CharField(
                        choices=[
                            ("run_once", "Run the newest"),
                            ("skip", "Skip them"),
                            ("run_all", "Run them all"),
                        ],
                        default="run_once",
                        max_length=10,
                    ),
                ),
                ("tags", models.JSONField(blank=True, default=list)),
                ("params", models.JSONField(blank=True, default=dict)),
                ("paused", models.BooleanField(default=False)),
                ("declared_in_code", models.BooleanField(default=False)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("NORMAL", "Normal"),
                            ("PAUSED", "Paused"),
                            ("BLOCKED", "Blocked"),
                            ("COMPLETE", "Complete"),
                            ("ERROR", "Error"),
                        ],
                        default="NORMAL",
                        max_length=10,
                    ),
                ),
                ("error", models.TextField(blank=True)),
                ("next_fire_at", models.DateTimeField(blank=True, null=True)),
                (
                    "calendar",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.RESTRICT,
                        related_name="triggers",
                        to="triggers.calendar",
                    ),
                ),
                (
                    "job",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="triggers",
                        to="triggers.job",
                    ),
                ),
            ],
            options={
                "ordering": ["position", "id"],
            },
        ),
        migrations.AddConstraint(
            model_name="calendar",
            constraint=models.UniqueConstraint(fields=("company", "name"), name="one_calendar_per_name"),
        ),
        migrations.AddIndex(
            model_name="alertrule",
            index=models.Index(fields=["company", "job"], name="alert_rule_of_company"),
        ),
        migrations.AddConstraint(
            model_name="link",
            constraint=models.UniqueConstraint(fields=("job", "after"), name="one_link_per_pair"),
        ),
        migrations.AddConstraint(
            model_name="semaphore",
            constraint=models.UniqueConstraint(fields=("company", "name"), name="one_semaphore_per_name"),
        ),
        migrations.AddConstraint(
            model_name="semaphore",
            constraint=models.CheckConstraint(
                condition=models.Q(("capacity__gte", 1)), name="semaphore_admits_someone"
            ),
        ),
        migrations.AddConstraint(
            model_name="job",
            constraint=models.UniqueConstraint(fields=("company", "name"), name="one_job_per_name"),
        ),
        migrations.AddIndex(
            model_name="trigger",
            index=models.Index(fields=["next_fire_at"], name="trigger_next_fire"),
        ),
        migrations.AddIndex(
            model_name="trigger",
            index=models.Index(
                condition=models.Q(("declared_in_code", True)), fields=["job"], name="trigger_in_code"
            ),
        ),
        migrations.AddIndex(
            model_name="trigger",
            index=models.Index(
                condition=models.Q(("state", "ERROR")), fields=["job"], name="trigger_in_error"
            ),
        ),
        migrations.AddConstraint(
            model_name="trigger",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("next_fire_at__isnull", False), ("state", "NORMAL")),
                    models.Q(("next_fire_at__isnull", True), ("state__in", ["PAUSED", "COMPLETE", "ERROR"])),
                    _connector="OR",
                ),
                name="only_normal_triggers_fire",
            ),
        ),
    ]
