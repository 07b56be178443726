import uuid
from contextlib import ExitStack
from datetime import timedelta

import pytest
from django.db.models import F

from executors import presence, primaries
from executors.boot_lock import EarlierBoots
from executors.clock import database_now
from executors.limits import Limits
from executors.models import Boot, Executor
from executors.roster import load_executors
from orchestration.scheduling import rerouting
from scheduler_project import Scheduler
from tests.cluster.rig import Cluster
from tests.conftest import SITES
from tests.support.engine import claim_for

_INSTANTS = ("pinged_at", "responsive_until", "alive_until", "earlier_boots_alive_until")


class Fleet:
    """Executors that are only rows, in the test's own process. Time passes for one when it is told to."""

    def __init__(self, configure):
        self._configure = configure
        self.boots = {}
        self.scheduler = Scheduler()

    def boot(self, name, *, companies=(), proof=True, handlers=None):
        earlier = self.boots.get(name)
        self._configure(executor_name=name, companies=companies)
        self.boots[name] = presence.register(
            earlier.uuid if earlier else uuid.uuid4(),
            uuid.uuid4(),
            earlier=EarlierBoots(dead={earlier.id} if earlier and proof else ()),
            limits=Limits(4, 4),
            handlers=handlers or {"python": [], "task": []},
        )
        self.ping(name)
        return self.boots[name]

    def ping(self, name, *, consuming=True, draining=False):
        assert presence.ping(self.boots[name], consuming=consuming, draining=draining)

    def silence(self, name, seconds):
        earlier = {field: F(field) - timedelta(seconds=seconds) for field in _INSTANTS}
        Executor.objects.filter(name=name).update(**earlier)
        boots = Boot.objects.filter(executor__name=name)
        boots.update(pinged_at=earlier["pinged_at"], alive_until=earlier["alive_until"])

    def settle(self):
        now = database_now()
        primaries.fill_vacancies(load_executors(now).values())
        rerouting.reroute(now)

    def define(self, name, **keys):
        self.scheduler.apply({"jobs": [{"name": name, "command": "true", **keys}]})

    def claim(self, name):
        return next(iter(claim_for(self.boots[name])), None)

    def primary_of(self, company="default"):
        return next((view.name for view in self.scheduler.executors() if company in view.primary_of), None)


@pytest.fixture
def fleet(db, configure):
    """The executors a, b and c, booted in that order, with the tags A, B and C. No test outlasts a ping."""
    configure(ha_enabled=True, handover_after=1000, offline_after=2000)
    fleet = Fleet(configure)
    for name in "abc":
        fleet.boot(name)
        fleet.scheduler.bind_tag(name.upper(), name)
    return fleet


@pytest.fixture
def make_cluster(request, postgres):
    """Takes the arguments of `Cluster`, and shows its logs if the test fails."""
    with ExitStack() as cleanup:

        def make(size, database=postgres, **options):
            return show_logs_of(cleanup.enter_context(Cluster(database, size, **options)), request)

        yield make


def show_logs_of(cluster, request):
    request.node.stash.setdefault(SITES, []).append(cluster.site)
    return cluster
