"""Job files and imports. The body of each is the file itself."""

from typing import Any, Literal

from django.http import HttpResponse

from scheduler_project.api.access import COMPANY_HEADER, Request
from scheduler_project.api.shapes import Routes, file_in, takes_file
from scheduler_project.facade.imports import ImportReport
from scheduler_project.facade.job_views import ApplyResult
from scheduler_project.facade.review import CheckResult
from scheduler_project.uploads import job_files_in
from triggers import jobfile
from triggers.importers import decoding
from triggers.jobfile import reading
from triggers.specs import Document

Format = Literal["json", "yaml"]
ALSO_YAML: dict[str, Any] = {"responses": {200: {"content": {"application/yaml": {}}}}}

routes = Routes(tags=["files"])


@routes.post(
    "/apply", response=ApplyResult, openapi_extra=takes_file("text/plain", "jobs: [{name: a, python: a}]")
)
def apply_file(
    request: Request, dry_run: bool = False, diff: bool = False, prune: bool = False
) -> ApplyResult:
    """Make the definitions what a job file, in YAML or JSON, says: all of it, or nothing.

    The files of a `multipart/form-data` body are read as a folder. `diff` adds values before and after, and
    next fires. With `dry_run` too, a viewer may ask for it.
    """
    is_confined = COMPANY_HEADER in request.headers
    return request.auth.apply(
        _job_files(request), dry_run=dry_run, diff=diff, prune=prune, other_companies=not is_confined
    )


@routes.get("/export", response=dict[str, Any], openapi_extra=ALSO_YAML)
def export_file(request: Request, format: Format = "json") -> dict[str, Any] | HttpResponse:
    """A job file of all that is not declared in code. Secrets appear by name only."""
    return exported(request.auth.export(), format)


def exported(document: Document | jobfile.Export, format: Format) -> dict[str, Any] | HttpResponse:
    if format == "yaml":
        return HttpResponse(jobfile.dump(document), "application/yaml; charset=utf-8")
    return document.as_data()


@routes.post(
    "/imports/{kind}", response=ImportReport, openapi_extra=takes_file("text/plain", "0 3 * * * ./backup.sh")
)
def import_jobs(
    request: Request,
    kind: Literal["crontab", "quartz", "celery-beat"],
    dry_run: bool = False,
    paused: bool = False,
    timezone: str | None = None,
    system: bool = False,
    encoding: str | None = None,
    filename: str = "",
) -> ImportReport:
    """celery-beat takes no body. With the same `filename` as last time, changed entries update their jobs."""
    return request.auth.import_jobs(
        kind,
        file_in(request, decoding.LARGEST_FILE) or None,
        dry_run=dry_run,
        paused=paused,
        timezone=timezone,
        system=system,
        encoding=encoding,
        filename=filename,
    )


@routes.post(
    "/check", response=CheckResult, openapi_extra=takes_file("text/plain", "jobs: [{name: a, python: a}]")
)
def check_file(request: Request) -> CheckResult:
    """Find the faults of a job file, or of several as for `/apply`, that show without what is stored."""
    return request.auth.check(_job_files(request))


@routes.get("/schema", response=dict[str, Any])
def get_schema(request: Request) -> dict[str, Any]:
    """The job file's JSON Schema."""
    return request.auth.schema()


def _job_files(request: Request) -> jobfile.Source:
    if request.content_type == "multipart/form-data":
        return job_files_in(upload for _, uploads in request.FILES.lists() for upload in uploads)
    return file_in(request, reading.LARGEST_FILE)
