"""The job file: YAML 1.2, and so JSON too."""

from triggers.jobfile.reading import JobFile, read
from triggers.jobfile.writing import dump

__all__ = ["JobFile", "dump", "read"]
