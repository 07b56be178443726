"""Links, buttons and states."""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any
from uuid import uuid4

from django import template
from django.template import RequestContext
from django.utils import timezone
from django.utils.html import escape, format_html, format_html_join
from django.utils.safestring import SafeString, mark_safe
from django.utils.translation import gettext

from scheduler_project.console import display
from scheduler_project.console.forms.imports import ImportForm
from scheduler_project.console.pages import address, executions_prefix
from scheduler_project.console.refusals import translated
from scheduler_project.console.templatetags.times import clock
from scheduler_project.facade.activity import Result
from scheduler_project.facade.execution_views import ExecutionView

register = template.Library()

_URL_PASSWORD = re.compile(r"(://[^\s:/@]*:)[^\s/]+@")


@register.simple_tag(takes_context=True)
def to(context: RequestContext, route: str, /, *arguments: object, **query: object) -> str:
    return address(context["scheduler"], route, *arguments, **query)


@register.simple_tag
def at(company: str, route: str, /, *arguments: object, **query: object) -> str:
    """As `to`, in the company of that slug. It is for rows that the screens of all companies show too."""
    return address(company, route, *arguments, **query)


@register.simple_tag(takes_context=True)
def posting(context: RequestContext) -> SafeString:
    """The hidden fields of a form that changes something."""
    return _hidden(
        csrfmiddlewaretoken=context["csrf_token"],
        back=context.request.get_full_path(),
        submission=uuid4().hex,
    )


@register.simple_tag(takes_context=True)
def button(
    context: RequestContext,
    route: str,
    label: str,
    *arguments: object,
    symbol: str = "",
    variant: str = "",
    confirm: str = "",
    within: str = "",
    **fields: object,
) -> SafeString:
    """A form of one button. With the variant "bare" it shows only its symbol. `within` is as for `at`."""
    return format_html(
        '<form method="post" action="{}">{}{}<button class="btn {}" title="{}" data-confirm="{}">'
        "{}<span>{}</span></button></form>",
        *(address(within or context["scheduler"], route, *arguments), posting(context), _hidden(**fields)),
        *(variant, label, confirm, icon(symbol) if symbol else "", label),
    )


@register.simple_tag
def icon(name: str) -> SafeString:
    return format_html('<i class="material-symbols-outlined" aria-hidden="true">{}</i>', name)


@register.filter
def state(code: str) -> SafeString:
    return styled(display.style_of(code))


@register.filter
def styled(style: display.StateStyle) -> SafeString:
    """A symbol and a word, so that colour is never all that tells."""
    return format_html('<span class="state {}">{}{}</span>', style.tone, icon(style.symbol), style.label)


@register.filter
def mark(code: str) -> SafeString:
    style = display.style_of(code)
    return format_html('<span class="mark {}" aria-hidden="true">{}</span>', style.tone, style.sign)


@register.filter
def in_language(message: str) -> str:
    """For a phrase in one of the facade's views."""
    return translated(message)


@register.filter
def naming_import_fields(message: str) -> str:
    return ImportForm.naming_fields(translated(message))


@register.filter
def wording(code: str, vocabulary: str) -> Any:
    return display.WORDS[vocabulary].get(code, code)


@register.filter
def entries(values: Mapping[str, Any]) -> list[tuple[str, str]]:
    """`.items` in a template would find a user's key of that name first."""
    return [(key, as_json(value)) for key, value in values.items()]


@register.filter
def as_json(value: object, indent: int | None = None) -> str:
    return json.dumps(value, ensure_ascii=False, indent=indent)


@register.filter
def whole_job(execution: ExecutionView) -> str:
    """Of a step, the JOB of JOB/STEP."""
    return execution.job.rpartition("/")[0] if execution.parent else execution.job


@register.filter
def percent(fraction: float) -> str:
    """For CSS, which takes no decimal comma."""
    return f"{fraction:.2%}"


@register.filter
def without_password(target: str) -> str:
    return _URL_PASSWORD.sub(r"\1***@", target)


@register.simple_tag(takes_context=True)
def strip(context: RequestContext, results: Sequence[Result]) -> SafeString:
    # A page shows a thousand of these, so what they share is worked out once.
    executions, zone = escape(executions_prefix(context["scheduler"])), timezone.get_current_timezone()
    times = Counter(one.status for one in results)
    styles = {code: display.style_of(code) for code in times}
    labels = {code: escape(str(style.label)) for code, style in styles.items()}
    marks = "".join(
        f'<a class="mark {styles[one.status].tone}" href="{executions}{one.id}/" tabindex="-1" '
        f'title="{labels[one.status]} · {clock(one.scheduled_at, zone)}">{styles[one.status].sign}</a>'
        for one in results
    )
    counts = (f"{styles[code].label}: {count}" for code, count in times.items())
    summary = ", ".join(sorted(counts)) or gettext("It has not run yet.")
    return format_html('<span class="strip" role="img" aria-label="{}">{}</span>', summary, mark_safe(marks))


def _hidden(**fields: object) -> SafeString:
    return format_html_join("", '<input type="hidden" name="{}" value="{}">', fields.items())
