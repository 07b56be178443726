"""One company beside another's burst, and a thousand companies on one server."""

from benchmarks.bench import LARGE_BURST
from benchmarks.systems import AgendaUp
from benchmarks.volley import all_at_once
from benchmarks.workloads.resting import rest
from tests.support.waiting import wait_until

COMPANIES, TAGS = 1000, 100


def neighbour(bench):
    # The first is due with the burst and stored behind it. The others come while it is being worked off.
    others = {f"other-{second}": second for second in range(4)}
    with bench.installed(MULTI_TENANT_ENABLED="true") as agenda:
        agenda.owners = dict.fromkeys(others, agenda.add_company("other"))
        bench.warm_up(agenda)
        bench.repeat(
            "neighbour",
            agenda,
            all_at_once(bench.size(LARGE_BURST)) | others,
            lambda fired: {"other_worst": max(fired.lateness[name] for name in others)},
        )


def companies(bench):
    jobs = all_at_once(bench.size(LARGE_BURST))
    with bench.installed(AgendaUp, MULTI_TENANT_ENABLED="true") as agenda:
        ids = [agenda.add_company(f"company-{number}") for number in range(COMPANIES)]
        agenda.owners = {name: ids[number % COMPANIES] for number, name in enumerate(jobs)}
        agenda.define(jobs)
        agenda.start()
        _bind_tags(agenda, ids[:TAGS])
        # Before the burst, whose processes would take a while to go away.
        rest(bench, agenda, "resting-companies")
        bench.beside_plain("companies", agenda, jobs)


def _bind_tags(agenda, ids):
    agenda.sql(
        "INSERT INTO executors_tag (company_id, name, executor_id) "
        "SELECT company, 'own', x.id FROM unnest(%(ids)s::bigint[]) company, executors_executor x",
        ids=ids,
    )
    agenda.sql("""UPDATE triggers_job SET tags = '["own"]' WHERE company_id = ANY(%(ids)s)""", ids=ids)
    wait_until(
        lambda: not agenda.sql("SELECT id FROM executors_tag WHERE consumer_boot_id IS NULL"),
        message="the worker has not taken its tags",
    )
    agenda.settle("executors_company", "executors_tag")
