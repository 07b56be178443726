"""Writes the results into the marked part of the performance page, and draws its chart."""

import click

from benchmarks.report import chart, costs, tables, targets
from benchmarks.report.wording import table
from benchmarks.systems import SYSTEMS

BEGIN, END = "<!-- results: written by `make bench ARGS=report` -->", "<!-- end of results -->"
CHART = "images/bursts.svg"


def write(results, page):
    head, begin, rest = (page.read_text() if page.exists() else "").partition(BEGIN)
    _, end, tail = rest.partition(END)
    if not (begin and end):
        raise click.ClickException(
            f"{page} has no place for the results. It needs the lines {BEGIN} and {END}."
        )
    if not results.cases():
        raise click.ClickException("Nothing is measured yet. Run a workload first.")
    verdicts = table(["Workload", "Target", "Measured", ""], targets.rows(results))
    parts = [_setting(results), verdicts]
    if drawing := chart.draw(results):
        (page.parent / CHART).parent.mkdir(exist_ok=True)
        (page.parent / CHART).write_text(drawing)
        parts.append(f"![Lateness in a burst, for Agenda and each peer]({CHART})")
    for title, section in {**tables.SECTIONS, "Where PostgreSQL saturates": costs.section}.items():
        if body := section(results):
            parts += [f"### {title}", body]
    page.write_text("\n\n".join([head + BEGIN, *parts, END + tail]))
    click.echo(verdicts)
    if busy := results.disturbed():
        click.echo(f"\nMeasure these again, because other programs were busy: {', '.join(busy)}", err=True)


def _setting(results):
    about = results.about
    names = ["Python", "PostgreSQL", "Redis", *(system.title for system in SYSTEMS.values())]
    versions = ", ".join(f"{name} {about[name]}" for name in names if name in about)
    used = {system.title: results.versions(system.name) for system in SYSTEMS.values()}
    used["Python"] = results.pythons()
    older = [
        f"Measured on {name} {version} instead: {', '.join(f'`{case}`' for case in cases)}."
        for name, cases_of in used.items()
        for version, cases in cases_of.items()
        if version != about.get(name)
    ]
    machine = f"Measured on {about['machine']}, shared by the scheduler, the database and the broker."
    return "\n".join([machine, f"{versions}.", *older])
