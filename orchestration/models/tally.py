from django.db import models


class Tally(models.Model):
    """Executions that ended outside any worker, such as slots that Beat skipped, until a worker counts them.

    Beat and the command line have no `/metrics`, and may run on a machine that has no worker.
    """

    status = models.CharField(max_length=21, primary_key=True)
    count = models.BigIntegerField()

    def __str__(self) -> str:
        return f"{self.count} {self.status}"
