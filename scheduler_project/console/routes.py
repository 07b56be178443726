"""Every screen and button, below /admin/c/COMPANY/ and /admin/all-companies/."""

from collections.abc import Callable
from typing import NamedTuple

from django.http import HttpResponse

from scheduler_project.console.views import (
    alerts,
    all_companies,
    audit,
    calendars,
    cluster,
    companies,
    editor,
    execution,
    forecast,
    grid,
    history,
    holds,
    imports,
    job_files,
    jobs,
    making,
    now,
    one_offs,
    runs,
    semaphores,
    shared_alerts,
    silences,
    tokens,
)

View = Callable[..., HttpResponse]

PAGE, FORM, BUTTON = ("GET", "HEAD"), ("GET", "HEAD", "POST"), ("POST",)


class Route(NamedTuple):
    name: str
    path: str
    view: View
    methods: tuple[str, ...] = PAGE


# By the entry of the sidebar that they belong to.
_SECTIONS = {
    "now": [
        Route("now", "", now.now),
        Route("hold", "hold/", holds.begin, FORM),
        Route("end_hold", "hold/end/", holds.end, FORM),
    ],
    "jobs": [
        Route("jobs", "jobs/", jobs.listing),
        Route("job_names", "jobs/names/", jobs.names),
        Route("job", "job/", jobs.detail),
        Route("new_job", "jobs/new/", editor.new, FORM),
        Route("edit_job", "job/edit/", editor.edit, FORM),
        Route("preview", "jobs/preview/", editor.preview, BUTTON),
        Route("make_calendar", "jobs/make/calendar/", making.calendar, FORM),
        Route("make_semaphore", "jobs/make/semaphore/", making.semaphore, FORM),
        Route("make_secret", "jobs/make/secret/", making.secret, FORM),
        Route("versions", "job/versions/", audit.versions),
        Route("restore_version", "job/restore/", audit.restore, BUTTON),
        Route("pause", "jobs/pause/", jobs.pause, BUTTON),
        Route("resume", "jobs/resume/", jobs.resume, BUTTON),
        Route("clone", "jobs/clone/", jobs.clone, BUTTON),
        Route("delete_jobs", "jobs/delete/", jobs.delete, BUTTON),
        Route("run", "jobs/run/", runs.run, BUTTON),
        Route("run_with", "job/run/", runs.run_with, FORM),
        Route("backfill", "job/backfill/", runs.backfill, FORM),
        Route("import", "jobs/import/", imports.review, FORM),
        Route("apply_file", "jobs/apply/", job_files.apply, FORM),
        Route("export_file", "jobs/export/", job_files.export),
    ],
    "history": [
        Route("history", "history/", history.listing),
        Route("export", "history/export/", history.export),
        Route("grid", "history/grid/", grid.grid),
        Route("dead_letters", "history/dead-letters/", history.dead_letters),
        Route("one_offs", "history/to-come/", one_offs.listing),
        Route("run_later", "history/to-come/new/", one_offs.schedule, FORM),
        Route("cancel_one_off", "executions/<int:key>/cancel/", one_offs.cancel, BUTTON),
        Route("replay", "history/replay/", history.replay, BUTTON),
        Route("replay_no_handler", "history/replay/no-handler/", history.replay_no_handler, BUTTON),
        Route("dismiss", "history/dismiss/", history.dismiss, BUTTON),
        Route("execution", "executions/<int:key>/", execution.detail),
        Route("output", "executions/<int:key>/output/", execution.output),
        Route("stop", "executions/<int:key>/stop/", execution.stop, BUTTON),
        Route("approve", "executions/<int:key>/approve/", execution.approve, BUTTON),
        Route("reject", "executions/<int:key>/reject/", execution.reject, BUTTON),
        Route("run_again", "executions/<int:key>/again/", execution.run_again, BUTTON),
    ],
    "executors": [
        Route("executors", "executors/", cluster.executors),
        Route("maintenance_preview", "executors/<uuid:uuid>/moves/", cluster.maintenance_preview),
        Route("maintenance", "executors/<uuid:uuid>/maintenance/", cluster.maintenance, BUTTON),
        Route("retire_preview", "executors/<uuid:uuid>/retirement/", cluster.retire_preview),
        Route("retire", "executors/<uuid:uuid>/retire/", cluster.retire, BUTTON),
        Route("make_primary", "executors/<uuid:uuid>/primary/", cluster.make_primary, BUTTON),
        Route("describe_executor", "executors/<uuid:uuid>/describe/", cluster.describe, BUTTON),
        Route("remove_executor", "executors/<uuid:uuid>/remove/", cluster.remove, BUTTON),
    ],
    "tags": [
        Route("tags", "tags/", cluster.tags),
        Route("bind_tag", "tags/bind/", cluster.bind_tag, BUTTON),
        Route("delete_tag", "tags/delete/", cluster.delete_tag, BUTTON),
    ],
    "semaphores": [
        Route("semaphores", "semaphores/", semaphores.listing),
        Route("save_semaphore", "semaphores/save/", semaphores.save, BUTTON),
        Route("delete_semaphore", "semaphores/delete/", semaphores.delete, BUTTON),
    ],
    "calendars": [
        Route("calendars", "calendars/", calendars.listing),
        Route("edit_calendar", "calendar/", calendars.edit, FORM),
        Route("delete_calendar", "calendars/delete/", calendars.delete, BUTTON),
    ],
    "companies": [
        Route("companies", "companies/", companies.detail),
        Route("add_company", "companies/add/", companies.add, BUTTON),
        Route("rename_company", "companies/rename/", companies.rename, BUTTON),
        Route("delete_company", "companies/delete/", companies.delete, FORM),
        Route("set_concurrency", "companies/concurrency/", companies.set_concurrency, BUTTON),
        Route("set_member", "members/save/", companies.set_member, BUTTON),
        Route("remove_member", "members/remove/", companies.remove_member, BUTTON),
        Route("set_group", "groups/save/", companies.set_group, BUTTON),
        Route("remove_group", "groups/remove/", companies.remove_group, BUTTON),
        Route("set_secret", "secrets/save/", companies.set_secret, BUTTON),
        Route("delete_secret", "secrets/delete/", companies.delete_secret, BUTTON),
        Route("rekey_secrets", "secrets/rekey/", companies.rekey_secrets, BUTTON),
    ],
    "forecast": [Route("forecast", "forecast/", forecast.timeline)],
    "alerts": [
        Route("alerts", "alerts/", alerts.listing),
        Route("deliveries", "alerts/deliveries/", alerts.deliveries),
        Route("edit_alerts", "alerts/edit/", alerts.edit, FORM),
        Route("test_alert", "alerts/test/", alerts.test, BUTTON),
        Route("silences", "alerts/silences/", silences.listing),
        Route("silence", "alerts/silences/new/", silences.begin, FORM),
        Route("end_silence", "alerts/silences/end/", silences.end, BUTTON),
        Route("shared_alerts", "alerts/shared/", shared_alerts.listing),
        Route("shared_deliveries", "alerts/shared/deliveries/", shared_alerts.deliveries),
        Route("edit_shared_alerts", "alerts/shared/edit/", shared_alerts.edit, FORM),
        Route("test_shared_alert", "alerts/shared/test/", shared_alerts.test, BUTTON),
        Route("set_shared_secret", "alerts/shared/secrets/save/", shared_alerts.set_secret, BUTTON),
        Route("delete_shared_secret", "alerts/shared/secrets/delete/", shared_alerts.delete_secret, BUTTON),
    ],
    "tokens": [
        Route("tokens", "tokens/", tokens.listing, FORM),
        Route("revoke_token", "tokens/revoke/", tokens.revoke, BUTTON),
    ],
    "audit": [Route("audit", "audit/", audit.listing)],
}

ROUTES = [route for routes in _SECTIONS.values() for route in routes]
SECTION_OF = {route.name: section for section, routes in _SECTIONS.items() for route in routes}

# Those whose views serve all companies as they serve one.
_SHARED = (
    "job_names",
    "history",
    "export",
    "dead_letters",
    "replay",
    "replay_no_handler",
    "dismiss",
    *("silences", "silence", "end_silence"),
    *("shared_alerts", "shared_deliveries", "edit_shared_alerts", "test_shared_alert"),
    *("set_shared_secret", "delete_shared_secret"),
    "audit",
)
# Each has the name of the route that does the like in one company. Django knows it as all_NAME.
ALL_COMPANIES_ROUTES = [
    Route("now", "", all_companies.now),
    Route("grid", "grid/", all_companies.grid),
    Route("jobs", "jobs/", all_companies.jobs),
    Route("run", "jobs/run/", all_companies.run, BUTTON),
    Route("pause", "jobs/pause/", all_companies.pause, BUTTON),
    Route("resume", "jobs/resume/", all_companies.resume, BUTTON),
    Route("hold", "hold/", all_companies.hold, FORM),
    Route("end_hold", "hold/end/", all_companies.end_hold, FORM),
    *(route for route in ROUTES if route.name in _SHARED),
]
