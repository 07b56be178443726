"""RabbitMQ in place of Redis, and PgBouncer in front of PostgreSQL."""

import pytest

from tests.cluster.chaos import faults
from tests.cluster.chaos.storm import Storm
from tests.cluster.chaos.trial import conclude, working_cluster
from tests.cluster.evidence import EACH_SECOND, function
from tests.cluster.rig import HARDLY_PINGING
from tests.cluster.services import RabbitMQ
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]


def test_rabbitmq_carries_a_tags_wakes_again_after_each_kind_of_outage(make_cluster):
    with RabbitMQ() as rabbitmq:
        cluster = make_cluster(1, broker=rabbitmq, **HARDLY_PINGING).start()
        cluster.apply(function("woken", tags=["A"], overlap="allow", triggers=EACH_SECOND))
        wait_until(
            lambda: cluster.site.query("SELECT 1 FROM executors_tag WHERE consumer_boot_id IS NOT NULL")
        )
        cluster.next_success("woken", tag="A")
        for outage in (
            faults.break_links("cut", ["broker"], cluster, cluster.servers[0]),
            faults.take_away("freeze", "thaw", cluster, rabbitmq),
            faults.take_away("kill", "start", cluster, rabbitmq),
        ):
            with outage:
                wait_until(lambda: not cluster.available())
                cluster.wait_for("woken", after=cluster.newest_id(), routing="nowhere")
            for _ in range(3):
                cluster.next_success("woken", tag="A")


@pytest.mark.parametrize("service", ["rabbitmq", "pgbouncer"])
def test_a_storm_breaks_no_promise_with(service):
    with working_cluster(**{service: True}) as cluster:
        storm = Storm(cluster, seed=11, count=40, say=print)
        storm.blow()
        assert not conclude(cluster)[1], cluster.site.logs()
        assert not storm.gave_up
        assert "prepared statement" not in cluster.site.logs(last=10**9)
