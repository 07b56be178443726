"""From cron's MAILTO to the destinations of an alert."""

import re
from typing import NamedTuple

from triggers.specs import AlertSpec, Invalid
from triggers.specs.alert import MOST_DESTINATIONS, is_url


class Recipients(NamedTuple):
    """`left_out` are local accounts such as root, which only the old server's mail system knew."""

    addresses: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()

    @property
    def alerts(self) -> list[dict[str, tuple[str, ...]]]:
        starts = range(0, len(self.addresses), MOST_DESTINATIONS)
        return [{"to": self.addresses[start : start + MOST_DESTINATIONS]} for start in starts]


def recipients_in(mailto: str) -> Recipients:
    names = dict.fromkeys(re.findall(r"[^\s,;]+", mailto))
    return Recipients(tuple(filter(_is_address, names)), tuple(n for n in names if not _is_address(n)))


def _is_address(name: str) -> bool:
    try:
        AlertSpec.parse(name)
    except Invalid:
        return False
    return not is_url(name)
