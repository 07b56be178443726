"""Binding a document's tags to executors."""

from collections.abc import Mapping
from uuid import UUID

from django.conf import settings

from executors.errors import NotFound, phrase
from executors.models import Executor, Tag
from triggers.catalog.names import Names
from triggers.catalog.outcomes import Applied, Change, Faults
from triggers.catalog.stored_companies import StoredCompany
from triggers.specs import Fault


def bind_tags(owner: StoredCompany, wanted: Mapping[str, str], faults: Faults, applied: Applied) -> Names:
    """Returns the names of all the company's bound tags."""
    company, stored = owner.company, owner.tags
    if wanted and not settings.AGENDA.ha_enabled:
        applied.warnings.append(
            phrase("The bindings under `tags` were ignored: with HA off, one server runs every job.")
        )
    elif wanted:
        executors, names = list(Executor.objects.all()), Names("tag", stored)
        for typed, reference in wanted.items():
            try:
                executor = _executor(executors, reference)
            except NotFound as error:
                faults.add(Fault(("tags", typed), str(error)))
                continue
            name = names.find(typed) or typed
            stored[name] = _bind(stored.get(name) or Tag(company=company, name=name), executor, applied)
            if executor.companies and company.slug not in executor.companies:
                applied.warnings.append(
                    phrase(
                        "The tag {name!r} is bound to {executor!r}, which does not serve {company!r}.",
                        name=name,
                        executor=executor.name,
                        company=company.slug,
                    )
                )
    return Names("tag", stored)


def _bind(tag: Tag, executor: Executor, applied: Applied) -> Tag:
    if tag.pk is None:
        applied.changes.append(Change("created", "tag", tag.name, after={"executor": executor.name}))
    elif tag.executor_id != executor.id:
        before, after = {"executor": tag.executor.name}, {"executor": executor.name}
        applied.changes.append(Change("updated", "tag", tag.name, ("executor",), before=before, after=after))
    else:
        return tag
    tag.executor, tag.consumer_boot_id = executor, None
    tag.save()
    return tag


def _executor(executors: list[Executor], typed: str) -> Executor:
    try:
        matches = [executor for executor in executors if executor.uuid == UUID(typed)]
    except ValueError:
        matches = []
    if not matches:
        advice = phrase("An executor is known once its worker has started: see `agenda executors`.")
        name = Names("executor", (executor.name for executor in executors), advice).resolve(typed)
        matches = [executor for executor in executors if executor.name == name]
    if len(matches) > 1:
        uuids = ", ".join(str(executor.uuid) for executor in matches)
        raise NotFound(
            phrase(
                "Several executors are named {typed!r}. Use the UUID of one: {uuids}.",
                typed=typed,
                uuids=uuids,
            )
        )
    return matches[0]
