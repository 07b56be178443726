from benchmarks.workloads import (
    all_companies,
    bursts,
    companies,
    history,
    idle,
    mix,
    resting,
    saving,
    soak,
    steps,
    templates,
    wait_for,
    waiting,
)

# Each of these takes the bench and the kind of system.
SIDE_BY_SIDE = {"burst": bursts.burst, "idle": idle.idle}
AGENDA_ALONE = {
    "mix": mix.mix,
    "waiting": waiting.waiting,
    "resting": resting.resting,
    "connections": mix.connections,
    "semaphore": bursts.semaphore,
    "steps": steps.steps,
    "wait-for": wait_for.wait_for,
    "saved": saving.saved,
    "neighbour": companies.neighbour,
    "companies": companies.companies,
    "templates": templates.templates,
    "history": history.history,
    "all-companies": all_companies.all_companies,
    "soak": soak.soak,
}
