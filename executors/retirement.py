"""Giving an executor's tags and primary roles to another, and forgetting it. Call in a transaction."""

from typing import NamedTuple

from django.db.models import Q

from executors import presence, primaries
from executors.errors import Refused, phrase
from executors.models import Company, Executor, Tag


class Moved(NamedTuple):
    tags: list[Tag]
    primary_of: list[Company]


def hand_over(leaving: Executor, heir: Executor) -> Moved:
    """In every company, or in none if `heir` does not serve them all."""
    tags = list(leaving.tags.select_related("company"))
    owing = [row.pk for row in primaries.owing(leaving.pk)]
    its_own = Company.objects.filter(Q(primary=leaving) | Q(chosen_primary=leaving) | Q(pk__in=owing))
    companies = list(its_own.order_by("id").select_for_update(no_key=True))
    slugs = {company.slug for company in (*companies, *(tag.company for tag in tags))}
    if heir.companies and (unserved := sorted(slugs.difference(heir.companies))):
        raise Refused(
            phrase(
                "{name} does not serve {company}. Add it to that server's `companies` setting.",
                name=heir.name,
                company=", ".join(unserved),
            )
        )
    leaving.tags.filter(pk__in=[tag.pk for tag in tags]).update(executor=heir, consumer_boot_id=None)
    Company.objects.filter(primary=leaving).update(primary=heir)
    Company.objects.filter(chosen_primary=leaving).update(chosen_primary=heir)
    primaries.pass_on_claims(leaving.pk, heir.pk)
    return Moved(tags, companies)


def remove(executor: Executor) -> None:
    primaries.pass_on_claims(executor.pk, None)
    presence.record_removal(executor)
    executor.delete()
