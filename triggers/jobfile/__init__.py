"""The job file: YAML 1.2, and so JSON too."""

from triggers.jobfile.reading import JobFile, PartlyValid, read, read_data
from triggers.jobfile.writing import dump

__all__ = ["JobFile", "PartlyValid", "dump", "read", "read_data"]
