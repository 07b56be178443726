import django.db.models.deletion
import django.db.models.functions.datetime
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("executors", "0001_initial"),
        ("triggers", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Tally",
            fields=[
                ("status", models.CharField(max_length=21, primary_key=True, serialize=False)),
                ("count", models.BigIntegerField()),
            ],
        ),
        migrations.CreateModel(
            name="Execution",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("job_name", models.CharField(max_length=200, verbose_name="job")),
                ("scheduled_at", models.DateTimeField(verbose_name="scheduled")),
                ("due_at", models.DateTimeField(verbose_name="due")),
                ("attempt", models.PositiveIntegerField(db_default=1, verbose_name="attempt")),
                ("retries", models.PositiveIntegerField(db_default=0)),
                (
                    "cause",
                    models.CharField(
                        choices=[
                            ("schedule", "Schedule"),
                            ("catch_up", "Catch-up"),
                            ("manual", "Run now"),
                            ("chain", "Chain"),
                            ("retry", "Retry"),
                            ("rerun", "Rerun of a lost run"),
                            ("replay", "Replay"),
                            ("backfill", "Backfill"),
                        ],
                        db_default="schedule",
                        max_length=10,
                        verbose_name="cause",
                    ),
                ),
                ("caused_by", models.CharField(blank=True, db_default="", max_length=200)),
                ("caused_by_executions", models.JSONField(null=True)),
                ("idempotency_key", models.CharField(blank=True, db_default="", max_length=200)),
                ("params", models.JSONField(null=True)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("PREPARING", "Preparing"),
                            ("RUNNING", "Running"),
                            ("SUCCESS", "Success"),
                            ("FAIL", "Failed"),
                            ("INTERRUPTED", "Interrupted"),
                            ("UNABLE_TO_DETERMINE", "Outcome unknown"),
                            ("ABORTED_RED_SEMAPHORE", "Semaphore full"),
                            ("PARALLEL_ABORTED", "Aborted: overlap"),
                            ("SKIPPED", "Skipped"),
                            ("NO_JOBINFO", "No handler"),
                        ],
                        db_default="PREPARING",
                        max_length=21,
                        verbose_name="status",
                    ),
                ),
                ("reason", models.CharField(blank=True, db_default="", max_length=30)),
                ("reason_values", models.JSONField(null=True)),
                ("gate", models.CharField(blank=True, db_default="", max_length=30)),
                ("late_at", models.DateTimeField(null=True)),
                ("expires_at", models.DateTimeField(null=True)),
                (
                    "executor_name",
                    models.CharField(blank=True, db_default="", max_length=200, verbose_name="executor"),
                ),
                ("tag", models.CharField(blank=True, db_default="", max_length=200, verbose_name="tag")),
                (
                    "routing",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("tag", "The first of its tags that was available."),
                            ("primary", "It has no tags, so it goes to the company's primary."),
                            (
                                "fallback",
                                "None of its tags was available, so it went to the company's primary.",
                            ),
                            ("single", "The only executor."),
                            ("nowhere", "No executor that may run it is available."),
                        ],
                        db_default="",
                        max_length=10,
                    ),
                ),
                ("passed_tags", models.JSONField(null=True)),
                ("boot_id", models.UUIDField(null=True)),
                ("pid", models.PositiveIntegerField(null=True)),
                ("exclusive", models.BooleanField(db_default=False)),
                ("held", models.JSONField(null=True)),
                ("stop_request", models.JSONField(null=True)),
                ("prepared_at", models.DateTimeField(verbose_name="prepared")),
                ("started_at", models.DateTimeField(null=True, verbose_name="started")),
                ("finished_at", models.DateTimeField(null=True, verbose_name="finished")),
                ("exit_code", models.IntegerField(null=True, verbose_name="exit code")),
                ("progress", models.FloatField(null=True)),
                ("progress_message", models.CharField(blank=True, db_default="", max_length=500)),
                ("late_result", models.JSONField(null=True)),
                ("traceparent", models.CharField(blank=True, db_default="", max_length=55)),
                ("dead_letter", models.BooleanField(db_default=False)),
                ("unreported", models.BooleanField(db_default=False)),
                (
                    "company",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="executors.company",
                    ),
                ),
                (
                    "executor",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="executors.executor",
                    ),
                ),
                (
                    "job",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="executions",
                        to="triggers.job",
                    ),
                ),
                (
                    "previous",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="next_attempts",
                        to="orchestration.execution",
                    ),
                ),
                (
                    "trigger",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="triggers.trigger",
                    ),
                ),
            ],
            options={
                "verbose_name": "execution",
                "verbose_name_plural": "executions",
            },
        ),
        migrations.CreateModel(
            name="Incident",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "event",
                    models.CharField(
                        choices=[
                            ("failed", "Failed"),
                            ("missed", "Missed"),
                            ("running_long", "Running too long"),
                            ("no_success", "No recent success"),
                            ("executor_offline", "Executor offline"),
                            ("recovered", "Recovered"),
                            ("test", "Test"),
                        ],
                        max_length=20,
                    ),
                ),
                ("subject_id", models.BigIntegerField()),
                ("subject", models.CharField(max_length=200)),
                ("threshold", models.FloatField(default=0)),
                ("count", models.PositiveIntegerField(default=0)),
                ("first_at", models.DateTimeField()),
                ("last_at", models.DateTimeField()),
                ("execution_id", models.BigIntegerField(null=True)),
                ("detail", models.TextField(blank=True)),
                ("untold", models.BooleanField(default=False)),
                ("told_at", models.DateTimeField(null=True)),
                ("search_from", models.DateTimeField()),
                ("check_at", models.DateTimeField(db_index=True)),
                (
                    "company",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="executors.company",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="OutputChunk",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("position", models.BigIntegerField()),
                ("text", models.TextField()),
                (
                    "execution",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="output",
                        to="orchestration.execution",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="AuditEntry",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "at",
                    models.DateTimeField(
                        db_default=django.db.models.functions.datetime.Now(), verbose_name="when"
                    ),
                ),
                ("actor", models.CharField(max_length=200, verbose_name="who")),
                ("via", models.CharField(max_length=10, verbose_name="through")),
                ("action", models.CharField(max_length=50, verbose_name="action")),
                ("subject", models.CharField(max_length=500, verbose_name="subject")),
                ("details", models.JSONField(blank=True, default=dict)),
                (
                    "company",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="executors.company",
                    ),
                ),
            ],
            options={
                "verbose_name": "audit entry",
                "verbose_name_plural": "audit",
                "indexes": [models.Index(fields=["company", "id"], name="audit_of_company")],
            },
        ),
        migrations.CreateModel(
            name="Declaration",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=200)),
                ("definition", models.JSONField()),
                ("declared_at", models.DateTimeField()),
                ("in_force", models.BooleanField(default=False)),
                (
                    "company",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="executors.company"
                    ),
                ),
                (
                    "executor",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="declarations",
                        to="executors.executor",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        fields=("executor", "company", "name"), name="one_declaration_per_executor"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Delivery",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("destination", models.CharField(max_length=254, verbose_name="destination")),
                (
                    "event",
                    models.CharField(
                        choices=[
                            ("failed", "Failed"),
                            ("missed", "Missed"),
                            ("running_long", "Running too long"),
                            ("no_success", "No recent success"),
                            ("executor_offline", "Executor offline"),
                            ("recovered", "Recovered"),
                            ("test", "Test"),
                        ],
                        max_length=20,
                        verbose_name="event",
                    ),
                ),
                ("subject", models.CharField(max_length=200, verbose_name="subject")),
                ("execution_id", models.BigIntegerField(null=True)),
                ("title", models.TextField()),
                ("body", models.TextField()),
                (
                    "status",
                    models.CharField(
                        choices=[("PENDING", "Pending"), ("SENT", "Sent"), ("FAILED", "Failed")],
                        default="PENDING",
                        max_length=7,
                        verbose_name="status",
                    ),
                ),
                ("attempts", models.PositiveIntegerField(default=0, verbose_name="attempts")),
                ("error", models.TextField(blank=True, verbose_name="error")),
                ("created_at", models.DateTimeField(db_index=True)),
                ("next_attempt_at", models.DateTimeField(null=True)),
                ("leased_until", models.DateTimeField(null=True)),
                ("sent_at", models.DateTimeField(null=True)),
                (
                    "company",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="executors.company",
                    ),
                ),
            ],
            options={
                "verbose_name": "delivery",
                "verbose_name_plural": "deliveries",
                "indexes": [
                    models.Index(fields=["company", "id"], name="delivery_of_company"),
                    models.Index(
                        condition=models.Q(("status", "PENDING")),
                        fields=["next_attempt_at"],
                        name="delivery_due",
                    ),
                    models.Index(
                        condition=models.Q(("status", "PENDING")),
                        fields=["company", "destination", "id"],
                        name="delivery_queue",
                    ),
                ],
            },
        ),
        migrations.AddIndex(
            model_name="execution",
            index=models.Index(
                condition=models.Q(("status", "PREPARING")),
                fields=["executor", "company", "due_at", "id"],
                name="execution_waiting",
            ),
        ),
        migrations.AddIndex(
            model_name="execution",
            index=models.Index(
                condition=models.Q(("status", "RUNNING")), fields=["job"], name="execution_running"
            ),
        ),
        migrations.AddIndex(
            model_name="execution",
            index=models.Index(
                condition=models.Q(("finished_at__isnull", True)),
                fields=["job", "due_at"],
                name="execution_live",
            ),
        ),
        migrations.AddIndex(
            model_name="execution",
            index=models.Index(fields=["company", "prepared_at", "id"], name="execution_of_company"),
        ),
        migrations.AddIndex(
            model_name="execution",
            index=models.Index(fields=["job", "prepared_at", "id"], name="execution_of_job"),
        ),
        migrations.AddIndex(
            model_name="execution",
            index=models.Index(
                condition=models.Q(("finished_at__isnull", False)),
                fields=["company", "executor_name", "prepared_at", "id"],
                name="execution_of_executor",
            ),
        ),
        migrations.AddIndex(
            model_name="execution",
            index=models.Index(
                condition=models.Q(
                    ("finished_at__isnull", False), models.Q(("status", "SUCCESS"), _negated=True)
                ),
                fields=["company", "prepared_at", "id"],
                name="execution_unsuccessful",
            ),
        ),
        migrations.AddIndex(
            model_name="execution",
            index=models.Index(
                condition=models.Q(("dead_letter", True)),
                fields=["company", "prepared_at", "id"],
                name="execution_dead",
            ),
        ),
        migrations.AddIndex(
            model_name="execution",
            index=models.Index(
                condition=models.Q(("unreported", True)), fields=["id"], name="execution_unreported"
            ),
        ),
        migrations.AddConstraint(
            model_name="execution",
            constraint=models.UniqueConstraint(
                fields=("trigger", "scheduled_at", "attempt"), name="one_start_per_slot"
            ),
        ),
        migrations.AddConstraint(
            model_name="execution",
            constraint=models.UniqueConstraint(
                condition=models.Q(("exclusive", True), ("status", "RUNNING")),
                fields=("job",),
                name="one_exclusive_run",
            ),
        ),
        migrations.AddConstraint(
            model_name="execution",
            constraint=models.UniqueConstraint(
                condition=models.Q(("previous__isnull", False)), fields=("previous",), name="one_next_attempt"
            ),
        ),
        migrations.AddConstraint(
            model_name="execution",
            constraint=models.UniqueConstraint(
                condition=models.Q(("idempotency_key", ""), _negated=True),
                fields=("job", "idempotency_key"),
                name="one_run_per_key",
            ),
        ),
        migrations.AddConstraint(
            model_name="incident",
            constraint=models.UniqueConstraint(
                fields=("company", "subject_id", "event", "threshold"), name="one_incident_per_trouble"
            ),
        ),
        migrations.AddConstraint(
            model_name="outputchunk",
            constraint=models.UniqueConstraint(
                fields=("execution", "position"), name="one_chunk_per_position"
            ),
        ),
    ]
