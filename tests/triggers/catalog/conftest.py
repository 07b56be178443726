from datetime import UTC, datetime

import pytest

from executors.models import Company
from triggers import catalog
from triggers.specs import Document


def at(clock, day=1):
    """That time, in UTC, on a day of March 2027. The first is a Monday."""
    return datetime.fromisoformat(f"2027-03-{day:02}T{clock}").replace(tzinfo=UTC)


def job(*triggers, name="a", **keys):
    return {"name": name, "command": "true", "triggers": list(triggers), **keys}


@pytest.fixture
def company(db):
    return Company.objects.create(slug="acme")


@pytest.fixture
def apply(company):
    def run(*jobs, now=None, prune=False, in_code=False, **sections):
        document = Document.parse({"jobs": jobs, **sections})
        applied = catalog.apply(company, document, now or at("12:20"), prune=prune, declared_in_code=in_code)
        # What is audited comes from the rows in memory, and must be what the database has.
        reported = {one.name: one.after for one in applied.changes if one.kind == "job" and one.after}
        assert reported == catalog.definitions_of(company.jobs.filter(name__in=reported))
        return applied

    return run
