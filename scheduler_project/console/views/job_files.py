"""Jobs as code: applying a job file after a preview, and downloading one."""

from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext as _

from executors.errors import Refused
from executors.models import Role
from scheduler_project.console.forms.job_files import ApplyForm
from scheduler_project.console.pages import language, page
from scheduler_project.console.refusals import in_words, translated
from scheduler_project.console.scheduler import ConsoleScheduler
from scheduler_project.facade.diffs import variants_in
from scheduler_project.facade.job_views import ChangeGroup
from triggers import jobfile
from triggers.specs import Invalid
from triggers.specs.faults import some_of

MOST_SHOWN = 500


def apply(request: HttpRequest, scheduler: ConsoleScheduler) -> HttpResponse:
    scheduler.require(Role.ADMIN)
    form = ApplyForm(request.POST or None, request.FILES or None)
    context: dict[str, object] = {}
    if form.is_valid():
        try:
            result = scheduler.apply(
                form.source(),
                dry_run="confirm" not in request.POST,
                diff=True,
                prune=form.cleaned_data["prune"],
                other_companies=True,
            )
        except Invalid as invalid:
            context["faults"] = [
                (fault, fault.worded(language()), translated(some_of(fault.companies)))
                for fault in invalid.faults
            ]
        except Refused as refusal:
            form.add_error(None, in_words(refusal))
        else:
            groups = result.grouped()
            context = {
                "result": result,
                "changes": [
                    (one.change, translated(some_of(one.slugs)), _values_of(one))
                    for one in groups[:MOST_SHOWN]
                ],
                "not_shown": len(groups[MOST_SHOWN:]),
                "warnings": list(map(translated, result.warnings[:MOST_SHOWN])),
            }
    return page(
        request, "apply", _("Job file"), form=form, has_many=len(scheduler.companies()) > 1, **context
    )


def export(request: HttpRequest, scheduler: ConsoleScheduler) -> HttpResponse:
    of_all = "all_companies" in request.GET
    text = jobfile.dump(scheduler.all_companies().export() if of_all else scheduler.export())
    disposition = f'attachment; filename="{"companies" if of_all else scheduler.company}.yaml"'
    return HttpResponse(text, "application/yaml; charset=utf-8", headers={"Content-Disposition": disposition})


def _values_of(group: ChangeGroup) -> list[dict[str, object]]:
    return [
        {
            **({"fires": value} if isinstance(value, tuple) else {"differences": [value]}),
            "companies": translated(some_of(slugs)),
            "others": others if value is variants[-1].value else 0,
        }
        for variants, others in variants_in(group)
        for value, slugs in variants
    ]
