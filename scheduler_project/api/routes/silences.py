"""Silences, which mute alerts for a time."""

from scheduler_project.api.access import Request
from scheduler_project.api.shapes import Body, Page, Routes, whole
from scheduler_project.facade.silences import SilenceBegun, SilenceEnded, SilenceView
from triggers.specs.times import Duration

routes = Routes(tags=["alerts"])


class SilenceRequest(Body):
    job: str | None = None
    duration: Duration
    reason: str


@routes.get("/silences", response=Page[SilenceView])
def list_silences(request: Request, job: str | None = None) -> Page[SilenceView]:
    """Those that are on. With `job`, those that mute it."""
    return whole(request.auth.silences(job))


@routes.post("/silences", response=SilenceBegun)
def begin_silence(request: Request, body: SilenceRequest) -> SilenceBegun:
    """Mute the job's alerts or, with none, the company's. Afterwards, what is still broken is told."""
    return request.auth.silence(body.job, duration=body.duration, reason=body.reason)


@routes.delete("/silences", response=SilenceEnded)
def end_silence(request: Request, job: str | None = None) -> SilenceEnded:
    """End the job's silence early or, with none, the company's."""
    return request.auth.end_silence(job)
