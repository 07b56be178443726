"""What would become of the jobs that name a tag, if that tag were removed."""

from collections import defaultdict
from typing import NamedTuple

from django.db.models.functions import Coalesce

from executors.models import Company
from triggers.models import Job, Trigger


class TagUses(NamedTuple):
    """Numbers of jobs. One whose triggers or steps have tags of their own counts once, by its worst case."""

    with_other_tags: int = 0
    to_primary: int = 0
    stranded: int = 0


def tag_uses(company: Company) -> dict[str, TagUses]:
    """For each of the company's tags, by name."""
    bound = {name.casefold(): name for name in company.tags.values_list("name", flat=True)}
    jobs = Job.with_steps.filter(company=company, retired_at=None).exclude(tags=[])
    triggers = Trigger.objects.filter(job__company=company).exclude(tags=[]).order_by()
    # By tag and job: the position of its case in `TagUses`.
    cases: defaultdict[str, dict[int, int]] = defaultdict(dict)
    for job_id, tags, falls_back in (
        *jobs.values_list(Coalesce("parent_id", "id"), "tags", "fallback_to_primary"),
        *triggers.values_list("job_id", "tags", "job__fallback_to_primary"),
    ):
        usable = {tag.casefold() for tag in tags} & bound.keys()
        case = 0 if len(usable) > 1 else 1 if falls_back else 2
        for tag in usable:
            cases[tag][job_id] = max(case, cases[tag].get(job_id, 0))
    return {name: TagUses(*map(list(cases[tag].values()).count, range(3))) for tag, name in bound.items()}
