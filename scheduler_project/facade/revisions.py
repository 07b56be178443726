"""The guard against saving over what the caller has not seen.

A revision is a digest of a definition. So it needs no column, and moves whoever made the change.
"""

from abc import abstractmethod
from hashlib import sha256

from pydantic import computed_field

from executors.errors import Stale, phrase
from scheduler_project.facade.core import View
from triggers.differences import Definition, canonical

# The revision of what does not exist. With it, a save only makes something new.
ABSENT = "none"


class Revised(View):
    @abstractmethod
    def definition(self) -> Definition | None:
        """What a save would replace, if anything."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def revision(self) -> str:
        """Give it as `if_revision` to have a save refused if this has changed meanwhile."""
        return revision_of(self.definition())


def revision_of(definition: Definition | None) -> str:
    return ABSENT if definition is None else sha256(canonical(definition).encode()).hexdigest()[:16]


def require_revision(expected: str | None, stored: Definition | None, what: str) -> None:
    """Call with the thing locked. `what` begins a sentence, as in "The tag 'ERP'"."""
    if expected is None or expected == revision_of(stored):
        return
    if expected == ABSENT:
        raise Stale(phrase("{what} already exists, and stays as it is.", what=what))
    if stored is None:
        raise Stale(phrase("{what} no longer exists, so nothing was saved.", what=what))
    raise Stale(
        phrase("{what} has changed meanwhile, so nothing was saved. Check it, and save again.", what=what)
    )
