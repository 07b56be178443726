from collections import defaultdict
from datetime import datetime, time, timedelta

import pytest

from tests.triggers.schedules.test_cron import CASES
from triggers.schedules import At, Blackout, BusinessCalendar, BusinessDay, Cron, Every, Timetable, zone

NOW = datetime.fromisoformat("2027-03-01T12:00Z")
SAO_PAULO = zone("America/Sao_Paulo")

# An expression, then its English and its Portuguese.
SENTENCES = """
0 */5 6-22 ? * MON-SAT
Every 5 minutes, from 06:00 to 22:55, Monday to Saturday
A cada 5 minutos, das 06:00 às 22:55, de segunda a sábado

* * * * * ?
Every second
A cada segundo

@hourly
Every hour
A cada hora

30 * * * *
Every hour, at minute 30
A cada hora, no minuto 30

5-55/10 * * * *
Every 10 minutes, starting at minute 5
A cada 10 minutos, a partir do minuto 5

*/7 * * * *
At minutes 0, 7, 14, …, 56 of every hour
Nos minutos 0, 7, 14, …, 56 de cada hora

0 8-18/2 * * *
Every 2 hours, from 08:00 to 18:00
A cada 2 horas, das 08:00 às 18:00

*/15 9-11,14-17 * * *
Every 15 minutes, from 09:00 to 11:45 and from 14:00 to 17:45
A cada 15 minutos, das 09:00 às 11:45 e das 14:00 às 17:45

*/10 */2 * * *
Every 10 minutes, in even hours
A cada 10 minutos, nas horas pares

*/30 0-4 9 * * ?
Every 30 seconds, from 09:00:00 to 09:04:30
A cada 30 segundos, das 09:00:00 às 09:04:30

30 1 * * *
At 01:30, every day
À 01:30, todos os dias

0 9,17 * * 2,4,6
At 09:00 and 17:00, on Tuesdays, Thursdays and Saturdays
Às 09:00 e 17:00, às terças, quintas e aos sábados

0 0 9 ? * 6-2
At 09:00, Friday to Monday
Às 09:00, de sexta a segunda

@yearly
At 00:00, on the 1st of January
Às 00:00, no dia 1º de janeiro

30 4 1,15 * 5
At 04:30, on the 1st and 15th of the month and also on Fridays
Às 04:30, nos dias 1º e 15 do mês e também às sextas

0 7 */2 * 1
At 07:00, on odd days of the month, but only on Mondays
Às 07:00, nos dias ímpares do mês, mas somente às segundas

0 0 9 1-7 NOV-FEB ?
At 09:00, from the 1st to the 7th of the month, from November to February
Às 09:00, do dia 1º ao dia 7 do mês, de novembro a fevereiro

59 59 23 L * ?
At 23:59:59, on the last day of the month
Às 23:59:59, no último dia do mês

0 0 9 L-3 * ? 2027-2030
At 09:00, 3 days before the last day of the month, from 2027 to 2030
Às 09:00, 3 dias antes do último dia do mês, de 2027 a 2030

0 0 9 LW * ?
At 09:00, on the last weekday of the month
Às 09:00, no último dia de semana (seg. a sex.) do mês

0 0 9 15W * ? 2027/2
At 09:00, on the weekday nearest the 15th of the month, every 2 years from 2027 on
Às 09:00, no dia de semana (seg. a sex.) mais próximo do dia 15 do mês, a cada 2 anos a partir de 2027

0 0 9 ? 5 SUN#2
At 09:00, on the second Sunday of May
Às 09:00, no segundo domingo de maio

0 0 9 ? * 6L
At 09:00, on the last Friday of the month
Às 09:00, na última sexta-feira do mês
"""


def both(rule, **options):
    timetable = Timetable(rule, SAO_PAULO, **options)
    return timetable.describe("en"), timetable.describe("pt-br")


@pytest.mark.parametrize("lines", SENTENCES.strip().split("\n\n"), ids=lambda lines: lines.splitlines()[0])
def test_cron_in_words(lines):
    cron, english, portuguese = lines.splitlines()
    assert both(Cron(cron)) == (english, portuguese)


@pytest.mark.parametrize(
    ("rule", "english", "portuguese"),
    [
        (Every(timedelta(days=1), NOW), "Every day", "A cada dia"),
        (Every(timedelta(minutes=90), NOW), "Every 1 hour and 30 minutes", "A cada 1 hora e 30 minutos"),
        (Every(timedelta(seconds=2.5), NOW), "Every 2.5 seconds", "A cada 2,5 segundos"),
        (At(NOW), "Once, on 1 March 2027, at 09:00", "Uma vez, em 1º de março de 2027, às 09:00"),
    ],
)
def test_other_rules_in_words(rule, english, portuguese):
    assert both(rule) == (english, portuguese)


@pytest.mark.parametrize(
    ("n", "english", "portuguese"),
    [(5, "5th", "5º"), (-1, "last", "último"), (-2, "second-to-last", "penúltimo")],
)
def test_business_days_in_words(n, english, portuguese):
    assert both(BusinessDay(n, time(6)), calendar=BusinessCalendar()) == (
        f"At 06:00, on the {english} business day of the month",
        f"Às 06:00, no {portuguese} dia útil do mês",
    )


def test_what_a_calendar_does_is_said():
    assert both(Cron("0 8 * * *"), calendar=BusinessCalendar()) == (
        "At 08:00, on business days only",
        "Às 08:00, somente em dias úteis",
    )
    calendar = BusinessCalendar(blackouts=(Blackout(NOW, NOW + timedelta(hours=1)),))
    assert both(Cron("0 8 10 * *"), calendar=calendar, on_closed_day="previous") == (
        "At 08:00, on the 10th of the month; on a closed day, moved to the previous business day; "
        "never during a blackout",
        "Às 08:00, no dia 10 do mês; se não for dia útil, passa para o dia útil anterior; "
        "nunca durante um bloqueio",
    )


def test_expressions_with_the_same_words_fire_at_the_same_times():
    fires = defaultdict(set)
    for cron in {case[key] for case in CASES if "next" in case for key in ("cron", "clean") if key in case}:
        for sentence in both(Cron(cron)):
            fires[sentence].add(tuple(Timetable(Cron(cron), SAO_PAULO).upcoming(NOW, 10)))
    assert [sentence for sentence, variants in fires.items() if len(variants) > 1] == []
