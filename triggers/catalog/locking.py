"""One writer of a company's definitions at a time."""

from executors.errors import NotFound
from executors.models import Company


def lock(*company_ids: int) -> None:
    """Holds until the transaction ends. Rows that merely refer to the company can still be inserted."""
    wanted = Company.objects.filter(id__in=company_ids).order_by("id").select_for_update(no_key=True)
    if len(wanted.values_list("id")) < len(set(company_ids)):
        raise NotFound("The company no longer exists.")
