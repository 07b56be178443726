"""The job file: YAML 1.2, and so JSON too. `load` reads any, and needs no database."""

from triggers.jobfile.companies import CompaniesFile, CompanyPart
from triggers.jobfile.reading import JobFile, PartlyValid, read, read_data
from triggers.jobfile.sources import Folder, Source, load
from triggers.jobfile.writing import Export, dump

__all__ = [
    "CompaniesFile",
    "CompanyPart",
    "Export",
    "Folder",
    "JobFile",
    "PartlyValid",
    "Source",
    "dump",
    "load",
    "read",
    "read_data",
]
