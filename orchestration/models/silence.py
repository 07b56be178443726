from django.db import models
from django.db.models import Q

from executors.models import Company
from triggers.models import Job


class Silence(models.Model):
    """Mutes the alerts of a job or, with none, of the whole company.

    The row outlasts `ends_at` by a moment: the watcher deletes it as it reports what is still broken.
    """

    # No constraints, which would keep version 0.1.0 from deleting a company or a job.
    company = models.ForeignKey(Company, models.CASCADE, db_constraint=False, related_name="+")
    job = models.OneToOneField(Job, models.CASCADE, null=True, db_constraint=False, related_name="+")
    began_at = models.DateTimeField()
    ends_at = models.DateTimeField(db_index=True)
    reason = models.TextField()
    begun_by = models.CharField(max_length=200)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["company"], condition=Q(job=None), name="one_silence_per_company")
        ]

    def __str__(self) -> str:
        return f"Silence in company {self.company_id}"
