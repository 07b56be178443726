"""The ways to hurt a cluster. Each is a context: the harm on the way in, the repair on the way out."""

import signal
from contextlib import contextmanager, suppress
from functools import partial

import psutil

from tests.cluster.replication import ReplicatedPostgres
from tests.support.servers import Redis
from tests.support.waiting import wait_until


class NoVictim(Exception):
    """The process is not there just now, so nothing was done."""


@contextmanager
def kill_server(cluster, server):
    server.process.kill()
    yield
    server.start()


@contextmanager
def restart_server(cluster, server):
    server.process.stop(timeout=120)
    yield
    server.start()


@contextmanager
def reload_server(cluster, server, *, awaited):
    """One that is not awaited meets the next fault while it is under way."""
    process = server.process

    def reloads_ended():
        return process.log.count("supervisor.reloaded") + process.log.count("supervisor.reload_failed")

    if "role.started" not in process.log:
        raise NoVictim
    before = reloads_ended()
    process.signal(signal.SIGHUP)
    yield
    if awaited:
        wait_until(lambda: reloads_ended() > before or not process.running, 200, interval=0.3)


@contextmanager
def freeze_server(cluster, server):
    server.process.freeze()
    cluster.evidence.mark("frozen", server.name)
    yield
    cluster.evidence.mark("thawed", server.name)
    server.process.thaw()


@contextmanager
def kill_process(role, cluster, server):
    _hit(role, cluster, server, signal.SIGKILL)
    yield


@contextmanager
def freeze_process(role, cluster, server):
    victim = _hit(role, cluster, server, signal.SIGSTOP)
    yield
    with suppress(psutil.NoSuchProcess):
        victim.resume()


@contextmanager
def break_links(how, names, cluster, server):
    links = [getattr(server, f"{name}_link") for name in names]
    for link in links:
        getattr(link, how)()
    yield
    for link in links:
        link.restore()


@contextmanager
def take_away(harm, repair, cluster, service):
    getattr(service, harm)()
    yield
    getattr(service, repair)()


@contextmanager
def stall_log(cluster, server):
    pipe = server.process.log_pipe
    pipe.stall()
    yield
    pipe.resume()


@contextmanager
def promote_a_standby(cluster, postgres):
    """A synchronous one, since the promises rest on the database keeping what it has committed."""
    with postgres.standby() as standby:
        postgres.make_synchronous(standby)
        postgres.kill()
        yield
        postgres.promote(standby)


def _hit(role, cluster, server, number):
    # Of a pool, the one that has worked most, so that it is likely to be in a run.
    if role == "pool":
        victim = max(server.pool(), key=_cpu_seconds, default=None)
    else:
        victim = server.role(role) if role in ("worker", "beat") else server.helper(role)
    if victim is None:
        raise NoVictim
    try:
        victim.send_signal(number)
    except psutil.NoSuchProcess:
        raise NoVictim from None
    return victim


def _cpu_seconds(process):
    with suppress(psutil.Error):
        return process.cpu_times().user
    return 0


# Each with its weight. A start costs seconds of CPU, so what needs one is rarer.
OF_A_SERVER = {
    "kill a server": (kill_server, 1.5),
    "restart a server": (restart_server, 0.5),
    "reload a server": (partial(reload_server, awaited=True), 1),
    "begin to reload a server": (partial(reload_server, awaited=False), 0.5),
    "freeze a server": (freeze_server, 3),
    "kill a worker": (partial(kill_process, "worker"), 0.7),
    "kill a Beat": (partial(kill_process, "beat"), 1),
    "kill a pool process": (partial(kill_process, "pool"), 3),
    "kill an event loop": (partial(kill_process, "event loop"), 2),
    "kill a fork server": (partial(kill_process, "fork server"), 1),
    "kill a lifeline": (partial(kill_process, "lifeline"), 0.5),
    "freeze an event loop": (partial(freeze_process, "event loop"), 2),
    "freeze a fork server": (partial(freeze_process, "fork server"), 1),
    "freeze a worker": (partial(freeze_process, "worker"), 2),
    "freeze a Beat": (partial(freeze_process, "beat"), 2),
    "freeze a pool process": (partial(freeze_process, "pool"), 2),
    "cut a database link": (partial(break_links, "cut", ["database"]), 3),
    "silence a database link": (partial(break_links, "blackhole", ["database"]), 2),
    "cut a broker link": (partial(break_links, "cut", ["broker"]), 2),
    "silence a broker link": (partial(break_links, "blackhole", ["broker"]), 2),
    "cut a server off": (partial(break_links, "cut", ["database", "broker"]), 2),
    "stall a log": (stall_log, 2),
}
# One of these at a time, or on a small machine all three servers would spend the run starting.
NEED_A_START = {"kill a server", "restart a server", "reload a server", "kill a worker"}
# These stop the ping while jobs may live on, so it is they that should often outlast `offline_after`.
SILENCING = {"freeze a server", "freeze a worker", "cut a database link", "silence a database link"}


OF_REDIS = {
    "demote Redis": (partial(take_away, "demote", "promote"), 2),
    "fill Redis": (partial(take_away, "fill", "make_room"), 1),
}


OF_REPLICATED_POSTGRES = {"promote a standby of PostgreSQL": (promote_a_standby, 2)}


def of_a_service(name, service):
    own = {Redis: OF_REDIS, ReplicatedPostgres: OF_REPLICATED_POSTGRES}.get(type(service), {})
    return {
        f"kill {name}": (partial(take_away, "kill", "start"), 1),
        f"restart {name}": (partial(take_away, "stop", "start"), 1),
        f"freeze {name}": (partial(take_away, "freeze", "thaw"), 1),
        **own,
    }
