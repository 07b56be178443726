"""What a company's slug may be. It needs no Django, so that a job file can be checked without it."""

import re

from executors.errors import Refused, phrase

DEFAULT = "default"
SLUG = re.compile(r"[a-z0-9][a-z0-9_-]{0,62}")


def checked_slug(typed: str) -> str:
    slug = typed.strip().lower()
    if not SLUG.fullmatch(slug):
        raise Refused(
            phrase("{slug!r} cannot be a company's slug. Use up to 63 of a-z, 0-9, - and _.", slug=slug[:80])
        )
    return slug
