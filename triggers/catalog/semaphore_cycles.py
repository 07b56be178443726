"""A run holds its job's semaphores while its steps wait for theirs, so two runs could wait for each other."""

from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from executors.errors import phrase
from executors.models import Company
from triggers.catalog.outcomes import Faults
from triggers.models import Job
from triggers.specs import Document, Fault


def refuse_cycles(company: Company, document: Document, faults: Faults, *, across_companies: bool) -> None:
    """Call once the document's jobs are stored. Raises Invalid."""
    places = {job.name: index for index, job in enumerate(document.jobs) if job.steps and job.semaphores}
    if not places:
        return
    steps = Job.with_steps.filter(retired_at=None, parent__semaphores__isnull=False)
    steps = steps if across_companies else steps.filter(company=company)
    # By the semaphore that a run holds, and then by one that its step needs: the job, or "" for another
    # company's, which is not named.
    needs: defaultdict[int, dict[int, str]] = defaultdict(dict)
    for held, needed, name, owner in steps.values_list(
        "parent__semaphores", "semaphores", "parent__name", "company"
    ):
        job = name if owner == company.pk else ""
        if needed and (needed not in needs[held] or job in places):
            needs[held][needed] = job
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        cycle = error.args[1]
        jobs = [needs[held][needed] for needed, held in pairwise(cycle)]
        named = ", ".join(map(repr, sorted(set(jobs) - {""})))
        message = phrase(
            "The runs of {jobs} could wait for each other for ever: each holds a semaphore that a step of "
            "another needs. In one of them, move its `semaphores` to the steps.",
            jobs=phrase("{jobs} and of another company", jobs=named) if "" in jobs else named,
        )
        if own := [places[job] for job in jobs if job in places]:
            faults.add(Fault(("jobs", max(own), "semaphores"), message))
            faults.refuse()
