"""`Scheduler`: all that can be done to Agenda. The CLI, the API and the screens are fronts on it."""

from scheduler_project.facade.all_companies import AllCompanies
from scheduler_project.facade.approvals import Approvals
from scheduler_project.facade.backfill import Backfill
from scheduler_project.facade.company_deletion import CompanyDeleting
from scheduler_project.facade.explaining import Explaining
from scheduler_project.facade.forecast import Forecasting
from scheduler_project.facade.groups import Groups
from scheduler_project.facade.holds import Holds
from scheduler_project.facade.imports import Imports
from scheduler_project.facade.maintenance import Maintenance
from scheduler_project.facade.outputs import Outputs
from scheduler_project.facade.review import Review
from scheduler_project.facade.runs import Runs
from scheduler_project.facade.shared_alerts import SharedAlerts
from scheduler_project.facade.silences import Silences
from scheduler_project.facade.tenancy import Tenancy
from scheduler_project.facade.tokens import Tokens
from scheduler_project.facade.versions import Versions


class Scheduler(
    Versions,
    Runs,
    Approvals,
    CompanyDeleting,
    Holds,
    Backfill,
    Explaining,
    Maintenance,
    Tenancy,
    Groups,
    Imports,
    Review,
    SharedAlerts,
    Silences,
    Forecasting,
    Tokens,
    Outputs,
):
    """One company's jobs and history, as one actor may see and change them.

    `Scheduler()` is the default company, with every right. A refusal is a `Refused`, and changes nothing.
    """

    def all_companies(self) -> AllCompanies:
        """The same actor, in every company that they belong to."""
        return AllCompanies(self)
