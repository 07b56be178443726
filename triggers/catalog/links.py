"""Chains: which jobs start after which."""

from collections import defaultdict
from graphlib import CycleError, TopologicalSorter

from executors.models import Company
from health.phrases import joined, phrase
from triggers.catalog.batches import BATCH, batches
from triggers.catalog.locking import lock_names
from triggers.models import Job, Link
from triggers.specs import Fault, Invalid, KeyPath

_MOST_NAMED = 20


class Chains:
    """Gathers the changed `after` lists, to be saved once all their jobs exist."""

    def __init__(self, company: Company) -> None:
        self._company = company
        self._after: dict[str, list[str]] = {}
        self._paths: dict[str, KeyPath] = {}

    def replace(self, job: str, after: list[str], path: KeyPath) -> None:
        self._after[job], self._paths[job] = after, (*path, "after")

    def save(self) -> None:
        """A link that stays keeps its row, and with it the success that it has noted."""
        if not self._after:
            return
        lock_names(self._company.id, "chains")  # Two changes that are each free of cycles could make one.
        stored: dict[str, dict[str, int]] = defaultdict(dict)
        links = Link.objects.filter(job__company=self._company)
        for link_id, job, after in links.values_list("id", "job__name", "after__name"):
            stored[job][after] = link_id
        refuse_cycle({job: list(after) for job, after in stored.items()} | self._after, self._paths)
        dropped, added = [], []
        for job, wanted in self._after.items():
            dropped += [link_id for after, link_id in stored[job].items() if after not in wanted]
            added += [(job, after) for after in wanted if after not in stored[job]]
        for batch in batches(dropped):
            Link.objects.filter(id__in=batch).delete()
        ids = self._ids({name for pair in added for name in pair})
        Link.objects.bulk_create((Link(job_id=ids[job], after_id=ids[after]) for job, after in added), BATCH)

    def _ids(self, names: set[str]) -> dict[str, int]:
        jobs = Job.objects.filter(company=self._company).values_list("name", "id")
        return dict(pair for batch in batches(names) for pair in jobs.filter(name__in=batch))


def refuse_cycle(graph: dict[str, list[str]], paths: dict[str, KeyPath]) -> None:
    """`graph` has each job's `after`, and `paths` where those that may be blamed were written."""
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        cycle = error.args[1][:0:-1]
        first = next((place for place, job in enumerate(cycle) if job in paths), 0)
        cycle = cycle[first:] + cycle[:first]
        shown = [*map(repr, cycle[:_MOST_NAMED]), *["..."] * (len(cycle) > _MOST_NAMED), repr(cycle[0])]
        chain = joined(phrase(" after "), shown)
        fault = Fault(
            paths.get(cycle[0], ()),
            phrase("This makes a cycle: {chain}. Remove one of these links.", chain=chain),
        )
        raise Invalid([fault]) from None
