"""Defining shared semaphores and a company's `concurrency`: in the file, and by each front."""

import pytest

from executors.access import Actor, Grant
from executors.errors import Forbidden, Refused
from executors.models import Company, FeatureFloor
from scheduler_project import Scheduler
from tests.support.engine import Engine
from triggers import jobfile

VENDOR = """
shared:
  semaphores: {sefaz: 10}
templates:
  erp:
    jobs: [{name: sync, python: known, semaphores: [sefaz], triggers: [{cron: "0 3 * * *"}]}]
companies:
  acme: {use: [erp], concurrency: 20}
  globex: {use: [erp]}
"""


@pytest.fixture
def root(db, configure):
    configure(multi_tenant_enabled=True)
    Scheduler().apply(VENDOR)
    return Scheduler()


def admin_of(slug):
    grants = {Company.objects.get(slug=slug).pk: Grant("admin")}
    return Scheduler(slug, actor=Actor("ana", "api", grants=grants))


def limits(root):
    shared = {one.name: one.limit for one in root.semaphores()}
    return shared, {one.slug: one.concurrency for one in root.companies() if one.concurrency}


def test_the_file_sets_both_once_and_shuts_out_older_servers(root):
    assert limits(root) == ({"sefaz": 10}, {"acme": 20})
    assert not root.apply(VENDOR).changes
    assert FeatureFloor.objects.get().level == 1
    assert not Scheduler("acme").export().semaphores


def test_a_dry_run_reports_new_limits_and_an_apply_stores_them(root):
    changed = VENDOR.replace("sefaz: 10", "sefaz: 4").replace("concurrency: 20", "concurrency: 5")
    changes = root.apply(changed, dry_run=True).changes
    assert [(one.name, one.keys) for one in changes] == [("sefaz", ("limit",)), ("acme", ("concurrency",))]
    assert limits(root) == ({"sefaz": 10}, {"acme": 20})
    root.apply(changed)
    assert limits(root) == ({"sefaz": 4}, {"acme": 5})


def test_what_the_file_leaves_out_goes_only_with_prune_and_only_if_unused(root):
    root.save_semaphore("spare", 1, shared=True)
    bare = "shared: {}\ncompanies: {acme: {}}"
    root.apply(bare)
    assert limits(root) == ({"sefaz": 10, "spare": 1}, {"acme": 20})
    result = root.apply(bare, prune=True)
    assert limits(root) == ({"sefaz": 10}, {})
    assert "The shared semaphore 'sefaz' was not pruned: jobs of globex use it." in result.warnings


def test_an_export_gives_both_back(root):
    text = jobfile.dump(root.all_companies().export())
    root.save_semaphore("sefaz", 1, shared=True)
    Scheduler("acme").set_concurrency(None)
    root.apply(text)
    assert limits(root) == ({"sefaz": 10}, {"acme": 20})


def test_a_companys_admin_uses_both_and_changes_neither(root):
    own = admin_of("acme")
    jobs = "jobs: [{name: other, python: known, semaphores: [sefaz]}]"
    own.apply(jobs, prune=True)
    own.apply("companies: {acme: {concurrency: 20}}")
    own.apply("companies: {acme: {}}", prune=True)
    for attempt in (
        lambda: own.set_concurrency(None),
        lambda: own.apply("companies: {acme: {concurrency: 21}}"),
        lambda: own.save_semaphore("sefaz", 99, shared=True),
        lambda: own.delete_semaphore("sefaz", shared=True),
    ):
        with pytest.raises(Forbidden):
            attempt()
    for attempt in (
        lambda: own.save_semaphore("sefaz", 99),
        lambda: own.apply("semaphores: {SEFAZ: 99}"),
        lambda: own.delete_semaphore("sefaz"),
    ):
        with pytest.raises(Refused, match="shared") as refusal:
            attempt()
        assert "globex" not in str(refusal.value)
    assert limits(root) == ({"sefaz": 10}, {"acme": 20})


def test_a_shared_semaphore_takes_no_companys_name_and_is_not_deleted_in_use(root):
    Scheduler("globex").save_semaphore("Bank", 1)
    with pytest.raises(Refused, match="already a semaphore 'bank' in globex"):
        root.save_semaphore("bank", 1, shared=True)
    with pytest.raises(Refused, match="jobs of acme, globex use it"):
        root.delete_semaphore("SEFAZ", shared=True)


@pytest.mark.parametrize("limit", [0, -1, 1_000_001, "many", 2.5])
def test_a_bad_limit_changes_nothing(root, limit):
    with pytest.raises(Refused, match="concurrency"):
        Scheduler("acme").set_concurrency(limit)
    with pytest.raises(Refused):
        root.save_semaphore("sefaz", limit, shared=True)
    assert limits(root) == ({"sefaz": 10}, {"acme": 20})


def test_runs_of_two_companies_that_could_wait_for_each_other_are_refused_without_a_name(root):
    root.save_semaphore("bank", 1, shared=True)
    text = "jobs: [{name: %s, semaphores: [%s], steps: [{name: a, python: known, semaphores: [%s]}]}]"
    Scheduler("globex").apply(text % ("private", "bank", "sefaz"))
    with pytest.raises(Refused, match="runs of 'closing' and of another company could wait"):
        admin_of("acme").apply(text % ("closing", "sefaz", "bank"))


def test_the_forecast_adds_up_companies_for_a_superuser_alone(root):
    Engine()

    def lanes(scheduler):
        found = scheduler.forecast(hours=25).lanes
        return {(x.kind, x.name): (x.peak, x.capacity) for x in found if x.kind in ("company", "semaphore")}

    assert lanes(root) == {("company", "acme"): (1, 20), ("semaphore", "sefaz"): (2, 10)}
    assert lanes(admin_of("globex")) == {("semaphore", "sefaz"): (1, 10)}
