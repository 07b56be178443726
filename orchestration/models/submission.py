from django.db import models
from django.db.models.functions import Now


class Submission(models.Model):
    """A form that was sent lately, kept so that sending it again does not do its work again."""

    digest = models.CharField(max_length=64, primary_key=True)
    at = models.DateTimeField(db_default=Now(), db_index=True)
    # Where it led and what it said there. Null while it is being carried out.
    answer = models.JSONField(null=True)

    def __str__(self) -> str:
        return self.digest
