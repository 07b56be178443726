"""Saving the roles of groups. A company's id of None stands for all companies."""

from collections.abc import Iterable

from executors import companies
from executors.models import GroupRole
from triggers.catalog.locking import lock_names
from triggers.catalog.outcomes import Change
from triggers.differences import Definition
from triggers.specs import MemberSpec


def lock_members(company_id: int | None) -> None:
    """One lock for accounts and groups, or two changes could each leave the last admin to the other."""
    lock_names(company_id or 0, "members")


def stored_groups(company_id: int | None) -> tuple[MemberSpec, ...]:
    rows = GroupRole.objects.filter(company=company_id).values("group", "role", "server_access")
    return tuple(map(MemberSpec.parse, rows))


def save_groups(company_id: int | None, wanted: Iterable[MemberSpec]) -> list[Change]:
    """These groups get their roles, and all others lose theirs."""
    if company_id is None:
        companies.resolve()  # The default company is made on first use, and the roles have to find it.
    lock_members(company_id)
    old = {spec.group: definition_of_group(spec) for spec in stored_groups(company_id)}
    new = {spec.group: definition_of_group(spec) for spec in wanted}
    changed = [group for group in old | new if old.get(group) != new.get(group)]
    GroupRole.objects.filter(company=company_id, group__in=changed).delete()
    GroupRole.objects.bulk_create(
        GroupRole(company_id=company_id, group=group, **new[group]) for group in changed if group in new
    )
    return [_change(group, old.get(group), new.get(group)) for group in changed]


def definition_of_group(spec: MemberSpec) -> Definition:
    return {key: value for key, value in spec.as_data().items() if key != "group"}


def _change(group: str, before: Definition | None, after: Definition | None) -> Change:
    if before and after:
        keys = tuple(key for key in before | after if before.get(key) != after.get(key))
        return Change("updated", "group", group, keys, before=before, after=after)
    return Change("created" if after else "deleted", "group", group, before=before, after=after)
