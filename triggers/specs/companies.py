"""The parts of a job file for many companies: `shared`, each template and each company."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from health.phrases import phrase
from triggers.specs.alert import CompanyAlerts
from triggers.specs.document import MOST_NAMES, Capacities, Capacity, Document
from triggers.specs.member import Members
from triggers.specs.spec import Spec
from triggers.specs.text import Label
from triggers.specs.values import Names, keyed

MOST_COMPANIES = 5_000
MOST_TEMPLATES = 1_000

# The values are as typed. Each is read where a template puts it.
Variables = Annotated[dict[str, Any], Field(max_length=MOST_NAMES), BeforeValidator(lambda it: keyed(it))]


class SharedSpec(Spec):
    """What holds for all companies. `scheduler_project.facade.shared` applies and exports each key."""

    example = "{semaphores: {sefaz: 10}}"
    hints = dict.fromkeys(("jobs", "calendars", "tags"), phrase("It belongs in a template."))

    semaphores: Capacities = Field(default_factory=dict)
    alerts: CompanyAlerts | None = None
    members: Members | None = None


class TemplateSpec(Spec):
    """A variable with no value must be given by each company. The other keys are read once per company."""

    example = "{vars: {cnpj: null}, jobs: [{name: sync, command: ./sync.sh}]}"
    hints = {
        **Document.hints,
        "variables": phrase("Write `vars`."),
        **dict.fromkeys(("use", "without", "concurrency", "members"), phrase("It belongs in a company.")),
    }

    vars: Variables = Field(default_factory=dict)
    tags: Any = None
    semaphores: Any = None
    calendars: Any = None
    alerts: Any = None
    jobs: Any = None


class CompanySpec(Document):
    """One entry of `companies`. Once expanded, it also holds all that its templates give it."""

    hints = {
        **Document.hints,
        "variables": phrase("Write `vars`."),
        **dict.fromkeys(("template", "templates"), phrase("Name its templates under `use`.")),
    }

    # Left out, the stored one stays.
    name: Label | None = None
    # The most runs at once in the whole cluster. Left out, the stored one stays, unless `prune` is given.
    concurrency: Capacity | None = None
    use: Names | None = None
    vars: Variables = Field(default_factory=dict)
    # Jobs of its templates that it does not get.
    without: Names = ()
