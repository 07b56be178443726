"""Alert rules and their deliveries."""

from pydantic import Field

from scheduler_project.api.access import Request
from scheduler_project.api.shapes import (
    USUAL_PAGE,
    Body,
    Cursor,
    IfRevision,
    Limit,
    Page,
    Routes,
    key_in,
    page,
    whole,
)
from scheduler_project.facade.alerts import AlertView, DeliveryView
from scheduler_project.facade.job_views import ApplyResult
from triggers.specs import AlertSpec
from triggers.specs.alert import MOST_RULES

routes = Routes(tags=["alerts"])


class AlertRules(Body):
    alerts: list[AlertSpec] = Field(max_length=MOST_RULES)


@routes.get("/alerts", response=Page[AlertView])
def list_alerts(
    request: Request, job: str | None = None, limit: Limit = USUAL_PAGE, cursor: Cursor = None
) -> Page[AlertView]:
    """Every rule, or one job's own."""
    return page(
        request.auth.alerts(job, after=key_in(cursor, int), limit=limit + 1), limit, lambda row: row.id
    )


@routes.put("/alerts", response=ApplyResult)
def save_alerts(
    request: Request, body: AlertRules, job: str | None = None, if_revision: IfRevision = None
) -> ApplyResult:
    """Replace all the company-wide rules, or all of one job's."""
    return request.auth.save_alerts(body.alerts, job=job, if_revision=if_revision)


@routes.get("/alerts/deliveries", response=Page[DeliveryView])
def list_deliveries(
    request: Request, status: str | None = None, limit: Limit = USUAL_PAGE, cursor: Cursor = None
) -> Page[DeliveryView]:
    """Newest first. `status` is PENDING, SENT or FAILED."""
    rows = request.auth.deliveries(status=status, limit=limit + 1, before=key_in(cursor, int))
    return page(rows, limit, lambda row: row.id)


@routes.post("/alerts/test", response=Page[DeliveryView])
def send_test_alert(request: Request, destination: str | None = None) -> Page[DeliveryView]:
    """Send a test to one of the rules' destinations, or to them all, and wait for the answers."""
    return whole(request.auth.test_alert(destination))
