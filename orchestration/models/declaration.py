from django.db import models

from executors.models import Company, Executor


class Declaration(models.Model):
    """One executor's code declares this job with a schedule."""

    executor = models.ForeignKey(Executor, models.CASCADE, related_name="declarations")
    company = models.ForeignKey(Company, models.CASCADE, related_name="+")
    name = models.CharField(max_length=200)
    # A `JobSpec` in JSON.
    definition = models.JSONField()
    # When this executor first brought this definition. A restart with the same code does not renew it.
    declared_at = models.DateTimeField()
    # The job was last written from this declaration.
    in_force = models.BooleanField(default=False)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["executor", "company", "name"], name="one_declaration_per_executor"
            )
        ]

    def __str__(self) -> str:
        return self.name
