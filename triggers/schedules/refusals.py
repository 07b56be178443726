"""Why a well-formed schedule will never run, in words."""

from datetime import datetime
from zoneinfo import ZoneInfo

from triggers.schedules.cron import Cron
from triggers.schedules.errors import ScheduleError
from triggers.schedules.rules import At, BusinessDay, Rule


def ends_too_soon(end: datetime, next_run: datetime, zone: ZoneInfo) -> ScheduleError:
    ends, runs = _shown(end, zone), _shown(next_run, zone)
    return ScheduleError(
        "end",
        f"It ends at {ends[0]}, which leaves out even its next run, at {runs[0]}. "
        "Set a later end, or remove it.",
        f"O fim, em {ends[1]}, deixa de fora até a próxima execução, em {runs[1]}. Adie o fim ou remova-o.",
    )


def all_closed() -> ScheduleError:
    return ScheduleError(
        "calendar",
        "The calendar closes every time that this schedule is due. "
        "Change the schedule or the calendar, or move closed days with `on_closed_day`.",
        "O calendário fecha todos os horários deste agendamento. "
        "Mude o agendamento ou o calendário, ou transfira os dias fechados com `on_closed_day`.",
    )


def already_over(rule: Rule, zone: ZoneInfo, start: datetime | None = None) -> ScheduleError:
    if start:
        english, portuguese = _shown(start, zone)
        return ScheduleError(
            "start",
            f"It starts at {english}, after the last time that it is due. Set an earlier start.",
            f"O início, em {portuguese}, vem depois do último horário previsto. Antecipe o início.",
        )
    if isinstance(rule, At):
        english, portuguese = _shown(rule.instant, zone)
        return ScheduleError(
            "at",
            f"The run set for {english} would be in the past. Choose a later time.",
            f"A execução marcada para {portuguese} ficaria no passado. Escolha um horário futuro.",
        )
    if isinstance(rule, BusinessDay):
        return ScheduleError(
            "business_day",
            f"No month has {abs(rule.n)} business days on this calendar. Use -1 for the month's last.",
            f"Nenhum mês tem {abs(rule.n)} dias úteis neste calendário. Use -1 para o último do mês.",
        )
    if isinstance(rule, Cron) and rule.pattern.years:
        years = rule.expression.split()[-1]
        return ScheduleError(
            "cron",
            f"The year field has {years!r}: its last run is in the past. Use a later year, or *.",
            f"O campo ano tem {years!r}: a última execução já passou. Use um ano futuro, ou *.",
        )
    return ScheduleError(
        rule.key,
        f"This schedule never comes due in {zone.key}. Change it, or its time zone.",
        f"Este agendamento nunca chega a vencer em {zone.key}. Mude-o, ou mude o fuso horário.",
    )


def _shown(moment: datetime, zone: ZoneInfo) -> tuple[str, str]:
    local = moment.astimezone(zone)
    return local.isoformat(timespec="seconds"), f"{local:%d/%m/%Y %H:%M:%S}"
