from typing import NamedTuple


class Limits(NamedTuple):
    # How many runs an executor takes at once, and how many of those may be Python jobs or tasks.
    concurrency: int
    processes: int
    # The size of Celery's own pool, which runs a project's ordinary tasks and is always there in full.
    celery_processes: int = 1
