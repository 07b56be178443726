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


def test_jobs_start_through_each_outage_of_rabbitmq_and_a_tags_queue_is_consumed_again(make_cluster):
    with RabbitMQ() as rabbitmq:
        cluster = make_cluster(1, broker=rabbitmq, **HARDLY_PINGING).start()
        cluster.apply(function("woken", tags=["A"], overlap="allow", triggers=EACH_SECOND))
        [server], taken = cluster.servers, "SELECT id FROM executors_tag WHERE consumer_boot_id IS NOT NULL"
        queue = f"agenda.tag.{wait_until(lambda: cluster.site.query(taken))[0]['id']}"
        cluster.next_success("woken", tag="A")
        for outage in (
            faults.break_links("cut", ["broker"], cluster, server),
            faults.take_away("freeze", "thaw", cluster, rabbitmq),
            faults.take_away("kill", "start", cluster, rabbitmq),
        ):
            with outage:
                wait_until(lambda: not server.is_ready())
                cluster.next_success("woken", tag="A")
            server.wait_until_ready()
            wait_until(lambda: rabbitmq.consumers_of(queue))


@pytest.mark.parametrize("service", ["rabbitmq", "pgbouncer"])
def test_a_storm_breaks_no_promise_with(service):
    with working_cluster(**{service: True}) as cluster:
        storm = Storm(cluster, seed=11, count=40, say=print)
        storm.blow()
        assert not conclude(cluster)[1], cluster.site.logs()
        assert not storm.gave_up
        assert "prepared statement" not in cluster.site.logs(last=10**9)
