from benchmarks.systems import Cron
from benchmarks.workloads import (
    all_companies,
    bursts,
    command_line,
    companies,
    history,
    idle,
    kill,
    mix,
    one_offs,
    resting,
    saving,
    soak,
    steps,
    templates,
    wait_for,
    waiting,
)


def _knows_seconds(kind):
    return kind is not Cron


# Each workload takes the bench and the kinds of system. Beside it is which kinds take part.
SIDE_BY_SIDE = {
    "tuning": (bursts.tuning, lambda kind: len(kind.pools) > 1),
    "burst": (bursts.burst, _knows_seconds),
    "idle": (idle.idle, _knows_seconds),
    "waiting": (waiting.waiting, lambda kind: True),
}
AGENDA_ALONE = {
    "mix": mix.mix,
    "resting": resting.resting,
    "connections": mix.connections,
    "semaphore": bursts.semaphore,
    "steps": steps.steps,
    "wait-for": wait_for.wait_for,
    "saved": saving.saved,
    "one-offs": one_offs.scheduling,
    "one-off-start": one_offs.starting,
    "to-come": one_offs.to_come,
    "neighbour": companies.neighbour,
    "companies": companies.companies,
    "templates": templates.templates,
    "history": history.history,
    "all-companies": all_companies.all_companies,
    "command-line": command_line.command_line,
    "kill": kill.kill,
    "soak": soak.soak,
}
