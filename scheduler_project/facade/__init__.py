"""`Scheduler`: all that can be done to Agenda. The CLI, the API and the screens are fronts on it."""

from scheduler_project.facade.imports import Imports
from scheduler_project.facade.jobs import Jobs


class Scheduler(Jobs, Imports):
    """One company's jobs and history, as one actor may see and change them.

    `Scheduler()` is the default company, with every right. A refusal is a `Refused`, and changes nothing.
    """
