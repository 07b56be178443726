"""Lists that grow with the companies, and the cells of the grid of companies by jobs."""

from collections.abc import Iterator, Sequence
from urllib.parse import urlencode

from django import template
from django.utils.html import escape, format_html, format_html_join
from django.utils.safestring import SafeString, mark_safe
from django.utils.translation import gettext as _

from scheduler_project.console import display
from scheduler_project.console.pages import address, executions_prefix
from scheduler_project.console.templatetags.times import clock
from scheduler_project.facade.all_companies.grid import LATE, Cell, Grid
from scheduler_project.facade.cluster import ExecutorView
from scheduler_project.facade.silences import SilenceView
from triggers.models import TriggerState

register = template.Library()

_MOST_NAMED = 5
_MOST_TAGS = 30
_MOST_OTHERS_TAGS = 8
_PAUSE_SIGN = "\N{DOUBLE VERTICAL LINE}"


@register.filter
def some(names: Sequence[str]) -> str:
    """The first few, and how many more there are."""
    if len(names) <= _MOST_NAMED + 1:
        return ", ".join(names)
    first = ", ".join(names[:_MOST_NAMED])
    return _("%(names)s and %(count)s more") % {"names": first, "count": len(names) - _MOST_NAMED}


@register.filter
def made_together(silences: Sequence[SilenceView]) -> list[tuple[SilenceView, list[str]]]:
    """One for each request that made them, with the slugs of its companies."""
    alike: dict[object, tuple[SilenceView, list[str]]] = {}
    for one in silences:
        terms = (one.job, one.reason, one.by, one.since, one.until)
        alike.setdefault(terms, (one, []))[1].append(one.company)
    return list(alike.values())


@register.simple_tag
def tags_of(executor: ExecutorView, company: str) -> str:
    """That company's own first. The others' come once for each name."""
    own = [("", tag.name) for tag in executor.bound_tags if tag.company == company]
    many = _("%(count)s companies")
    others = [
        (f"{slugs[0] if len(slugs) == 1 else many % {'count': len(slugs)}}: ", name)
        for name, slugs in executor.others_tags(company)
    ]
    shown = own[:_MOST_TAGS] + others[:_MOST_OTHERS_TAGS]
    chips = format_html_join(" ", '<span class="chip"><span class="muted">{}</span>{}</span>', shown)
    more = len(own) + len(others) - len(shown)
    return format_html("{} {}", chips or "—", _("And %(count)s more.") % {"count": more} if more else "")


@register.simple_tag
def grid_rows(grid: Grid) -> Iterator[tuple[object, SafeString]]:
    """Each company with its cells. A page has up to 1,500 of those, so what they share is worked out once."""
    states = {cell.state for company in grid.companies for cell in company.cells.values()}
    looks = {state: _look_of(state) for state in states}
    columns = [(job.name, escape(job.name), urlencode({"name": job.name})) for job in grid.jobs]
    paused = escape(_("Paused"))

    def drawn(cell: Cell, name: str, job_page: str, executions: str) -> str:
        tone, sign, label = looks[cell.state]
        notes = [name, label]
        if is_a_result := cell.finished_at and cell.state not in (LATE, TriggerState.ERROR):
            notes.append(clock(cell.finished_at))
        if cell.paused:
            tone, sign = tone if cell.broken else "quiet", _PAUSE_SIGN
            notes.append(paused)
        link = f"{executions}{cell.execution}/" if is_a_result else job_page
        return f'<td><a class="mark {tone}" href="{link}" title="{" · ".join(notes)}">{sign}</a></td>'

    for company in grid.companies:
        job_page = escape(address(company.slug, "job"))
        executions = escape(executions_prefix(company.slug))
        cells = (
            drawn(company.cells[name], safe_name, f"{job_page}?{query}", executions)
            if name in company.cells
            else '<td class="absent"></td>'
            for name, safe_name, query in columns
        )
        yield company, mark_safe("".join(cells))


@register.simple_tag
def paused_mark() -> SafeString:
    return format_html('<span class="mark quiet" aria-hidden="true">{}</span>', _PAUSE_SIGN)


def _look_of(state: str | None) -> tuple[str, str, str]:
    """The tone, the sign and the escaped words."""
    if state is None:
        return "blank", "", escape(_("It has no result yet."))
    style = display.style_of(state)
    return style.tone, style.sign, escape(str(style.label))
