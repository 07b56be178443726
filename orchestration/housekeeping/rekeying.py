"""The end of a change of `secret_key`: all that is stored encrypted comes under the new key."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from django.db.models import QuerySet

from executors import key_rings, secrets
from executors.errors import Refused, phrase
from executors.models import Secret
from orchestration.models import Execution
from orchestration.states import Status


class Encrypted(NamedTuple):
    """`row` matches only while it still holds `text`, so a value that is set meanwhile is not undone."""

    label: str
    row: QuerySet[Any]
    column: str
    text: str


class Survey(NamedTuple):
    under_old_keys: list[Encrypted]
    unreadable: list[str]
    servers_behind: list[str]


def survey() -> Survey:
    stale = [one for one in _all_encrypted() if not secrets.is_under_current_key(one.text)]
    return Survey(
        [one for one in stale if secrets.is_readable(one.text)],
        [one.label for one in stale if not secrets.is_readable(one.text)],
        key_rings.servers_on_another_key(),
    )


def rekey() -> int:
    """Returns how many values it encrypted again. What no key of ours reads is left as it is."""
    found = survey()
    if found.servers_behind:
        raise Refused(
            phrase(
                "This secret_key is not yet that of {servers}. Reload or restart each with it, with the "
                "earlier one in old_secret_keys. After a reload, wait until the runs from before it have "
                "ended. Version 0.1.0 must be upgraded too.",
                servers=", ".join(found.servers_behind),
            )
        )
    count = sum(one.row.update(**{one.column: secrets.reencrypt(one.text)}) for one in found.under_old_keys)
    if not found.unreadable:
        key_rings.forget_ended()
    return count


def _all_encrypted() -> Iterator[Encrypted]:
    for key, slug, name, text in Secret.objects.values_list("id", "company__slug", "name", "ciphertext"):
        label = f"{slug or '(shared)'}/{name}"
        yield Encrypted(label, Secret.objects.filter(pk=key, ciphertext=text), "ciphertext", text)
    # An execution that has ended never reads its arguments again.
    for status in (Status.PREPARING, Status.RUNNING):
        retries = Execution.objects.filter(status=status, retry_call__isnull=False)
        for key, call in retries.values_list("id", "retry_call"):
            row = Execution.objects.filter(pk=key, retry_call=call)
            yield Encrypted(f"execution {key}", row, "retry_call", call or "")
    # A step's result may be read for as long as its run can be resumed.
    sealed = Execution.objects.filter(parent__isnull=False, sealed_result__isnull=False)
    for key, result in sealed.values_list("id", "sealed_result").iterator():
        row = Execution.objects.filter(pk=key, sealed_result=result)
        yield Encrypted(f"execution {key}", row, "sealed_result", result or "")
