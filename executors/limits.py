from typing import NamedTuple


class Limits(NamedTuple):
    """How many runs an executor takes at once, and how many of those may be Python jobs or tasks."""

    concurrency: int
    processes: int
