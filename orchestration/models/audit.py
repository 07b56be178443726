from django.db import models
from django.db.models.functions import Now
from django.utils.translation import gettext_lazy as _

from executors.models import Company


class AuditEntry(models.Model):
    """Something that a person or program did through the facade, or that code declared."""

    # Empty for what belongs to no company, such as an executor.
    company = models.ForeignKey(Company, models.CASCADE, null=True, db_index=False, related_name="+")
    at = models.DateTimeField(_("when"), db_default=Now())
    actor = models.CharField(_("who"), max_length=200)
    # screen, cli, api, python or code
    via = models.CharField(_("through"), max_length=10)
    # A stable name such as "job.paused".
    action = models.CharField(_("action"), max_length=50)
    subject = models.CharField(_("subject"), max_length=500)
    details = models.JSONField(default=dict, blank=True)
    # The subject's definition, where the action changed it. Secrets are in it by name only.
    before = models.JSONField(null=True, blank=True)
    after = models.JSONField(null=True, blank=True)

    class Meta:
        verbose_name = _("audit entry")
        verbose_name_plural = _("audit")
        indexes = [
            models.Index(fields=["company", "id"], name="audit_of_company"),
            models.Index(fields=["company", "subject", "id"], name="audit_of_subject"),
            models.Index(
                fields=["company"], name="audit_of_renames", condition=models.Q(action="job.renamed")
            ),
        ]

    def __str__(self) -> str:
        return f"{self.actor}: {self.action} {self.subject}"
