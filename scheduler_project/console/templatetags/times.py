"""Instants in the viewer's zone, and lengths of time, in few characters."""

from datetime import datetime, tzinfo

from django import template
from django.utils import dateformat, timezone
from django.utils.formats import number_format
from django.utils.html import format_html
from django.utils.translation import gettext as _
from django.utils.translation import gettext_noop

register = template.Library()

_UNITS = (("d", 86400), ("h", 3600), ("min", 60), ("s", 1))
gettext_noop("Sat")  # Into our catalogue, since Django's Portuguese lacks its accent.


def clock(moment: datetime, zone: tzinfo | None = None) -> str:
    """Finding the viewer's `zone` takes longer than the rest."""
    return timezone.localtime(moment, zone).isoformat(" ", "seconds")[:19]


@register.filter
def when(moment: datetime | None, form: str = "") -> str:
    """The date is left out today, and the year this year. The form "full" has both, and the weekday."""
    if not moment:
        return "—"
    local, today = timezone.localtime(moment), timezone.localdate()
    if form == "full":
        day = f"{dateformat.format(local, 'D')} {dateformat.format(local, _('M j, Y'))} "
    elif local.date() == today:
        day = ""
    else:
        day = dateformat.format(local, _("M j") if local.year == today.year else _("M j, Y")) + " "
    exact = local.isoformat(timespec="milliseconds")
    return format_html('<time datetime="{0}" title="{0}">{1}{2}</time>', exact, day, f"{local:%H:%M:%S}")


@register.filter
def span(seconds: float | None) -> str:
    if seconds is None:
        return "—"
    if seconds < 0.9995:
        return f"{max(seconds, 0) * 1000:.0f}\xa0ms"
    if seconds < 10:
        return f"{number_format(round(seconds, 1), 1)}\xa0s"
    return "\xa0".join(part for part in _parts(seconds)[:2] if not part.startswith("0"))


@register.filter
def relative(moment: datetime | None) -> str:
    if not moment:
        return ""
    seconds = (moment - timezone.now()).total_seconds()
    if abs(seconds) < 1:
        return _("now")
    return (_("in %(span)s") if seconds > 0 else _("%(span)s ago")) % {"span": _parts(abs(seconds))[0]}


def _parts(seconds: float) -> list[str]:
    parts: list[str] = []
    rest = round(seconds)
    for unit, size in _UNITS:
        amount, rest = divmod(rest, size)
        if amount or parts:
            parts.append(f"{amount}\xa0{unit}")
    return parts
