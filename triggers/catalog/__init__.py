"""The stored definitions of a company: reading and changing them.

The caller holds the transaction, so that it can add its own rows, or roll back for a dry run. Every change
takes a lock first: see `locking`. No change ever fires a trigger: its next slot is computed from `now`, and
the slots that were already due come back as `Overtaken`, which `orchestration.scheduling.edits` records.
"""

from triggers.catalog.applying import Progress, apply
from triggers.catalog.exporting import definitions_of, export, portable_spec, spec_from, spec_of
from triggers.catalog.locking import lock, lock_jobs, lock_names, lock_shared
from triggers.catalog.names import Names, find_job, find_jobs
from triggers.catalog.outcomes import Applied, Change, Overtaken
from triggers.catalog.pausing import set_paused, set_trigger_paused
from triggers.catalog.removal import delete_jobs, retire_declared
from triggers.catalog.stored import StoredJob, load

__all__ = [
    "Applied",
    "Change",
    "Names",
    "Overtaken",
    "Progress",
    "StoredJob",
    "apply",
    "definitions_of",
    "delete_jobs",
    "export",
    "find_job",
    "find_jobs",
    "load",
    "lock",
    "lock_jobs",
    "lock_names",
    "lock_shared",
    "portable_spec",
    "retire_declared",
    "set_paused",
    "set_trigger_paused",
    "spec_from",
    "spec_of",
]
