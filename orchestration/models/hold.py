from django.db import models

from executors.models import Company


class Hold(models.Model):
    """While it is on, nothing of the company starts. One whose `ends_at` has passed is off."""

    # No constraint, which would keep version 0.1.0 from deleting a company.
    company = models.OneToOneField(
        Company, models.CASCADE, primary_key=True, db_constraint=False, related_name="+"
    )
    began_at = models.DateTimeField()
    # Empty means until someone ends it.
    ends_at = models.DateTimeField(null=True)
    begun_by = models.CharField(max_length=200)

    def __str__(self) -> str:
        return f"Hold of company {self.pk}"
