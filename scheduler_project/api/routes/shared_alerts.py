"""The alert rules that cover every company, and their secrets. All is a superuser's."""

from scheduler_project.api.access import Request
from scheduler_project.api.routes.alerts import AlertRules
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
from scheduler_project.facade.tenancy import SecretView

routes = Routes(tags=["alerts"])


class SharedSecretValue(Body):
    value: str


@routes.get("/shared/alerts", response=Page[AlertView])
def list_shared_alerts(request: Request) -> Page[AlertView]:
    return whole(request.auth.shared_alerts())


@routes.put("/shared/alerts", response=ApplyResult)
def save_shared_alerts(request: Request, body: AlertRules, if_revision: IfRevision = None) -> ApplyResult:
    """Replace all the rules that cover every company."""
    return request.auth.save_shared_alerts(body.alerts, if_revision=if_revision)


@routes.get("/shared/alerts/deliveries", response=Page[DeliveryView])
def list_shared_deliveries(
    request: Request, status: str | None = None, limit: Limit = USUAL_PAGE, cursor: Cursor = None
) -> Page[DeliveryView]:
    """Newest first. Each names the `companies` that it tells of."""
    rows = request.auth.shared_deliveries(status=status, limit=limit + 1, before=key_in(cursor, int))
    return page(rows, limit, lambda row: row.id)


@routes.post("/shared/alerts/test", response=Page[DeliveryView])
def send_shared_test_alert(request: Request, destination: str | None = None) -> Page[DeliveryView]:
    """Send a test to one of the shared rules' destinations, or to them all, and wait for the answers."""
    return whole(request.auth.test_shared_alert(destination))


@routes.get("/shared/secrets", response=Page[SecretView])
def list_shared_secrets(request: Request) -> Page[SecretView]:
    return whole(request.auth.shared_secrets())


@routes.put("/shared/secrets/{name}", response=None)
def set_shared_secret(request: Request, name: str, body: SharedSecretValue) -> None:
    """It holds a URL that shared rules name as `{secret: NAME}`. No job can read it."""
    request.auth.set_shared_secret(name, body.value)


@routes.delete("/shared/secrets/{name}", response=None)
def delete_shared_secret(request: Request, name: str) -> None:
    request.auth.delete_shared_secret(name)
