"""The lines that `apply --diff` prints below a change."""

import json
from collections.abc import Iterator

from scheduler_project.facade.diffs import variants_in
from scheduler_project.facade.job_views import ChangeGroup


def diff_lines(group: ChangeGroup) -> Iterator[str]:
    for variants, others in variants_in(group):
        for value, slugs in variants:
            if isinstance(value, tuple):
                key, text = "next fires", ", ".join(fire.isoformat() for fire in value) or "none"
            else:
                before, after = _shown(value.before), _shown(value.after)
                texts = {"created": after, "updated": f"{before} -> {after}", "deleted": before}
                key, text = value.key, texts[group.change.action]
            yield f"{key}: {text}" + (f"  ({in_companies(slugs)})" if slugs else "")
        if others:
            yield f"{key}: other values in {others:,} more. --json has them all."


def in_companies(slugs: list[str]) -> str:
    return f"in {len(slugs):,} companies" if len(slugs) > 3 else f"in {', '.join(slugs)}"


def _shown(value: object) -> str:
    return "(not set)" if value is None else json.dumps(value, ensure_ascii=False)
