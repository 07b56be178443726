"""The company's hold."""

from scheduler_project.api.access import Request
from scheduler_project.api.shapes import Body, IfRevision, Instant, Routes
from scheduler_project.facade.holds import HoldEnded, HoldView
from triggers.specs.times import Duration

routes = Routes(tags=["hold"])


class HoldRequest(Body):
    duration: Duration | None = None


@routes.get("/hold", response=HoldView)
def get_hold(request: Request) -> HoldView:
    return request.auth.hold_state()


@routes.put("/hold", response=HoldView)
def begin_hold(request: Request, body: HoldRequest, if_revision: IfRevision = None) -> HoldView:
    """Nothing of the company starts, for the `duration` or until the hold is deleted."""
    return request.auth.hold(body.duration, if_revision=if_revision)


@routes.delete("/hold", response=HoldEnded)
def end_hold(request: Request, skip_until: Instant | None = None) -> HoldEnded:
    """What waited starts, as far as its misfire policy allows. What was due by `skip_until` does not."""
    return request.auth.end_hold(skip_until=skip_until)
