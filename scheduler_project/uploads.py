"""Job files that reach the screens or the API as a form's files."""

from collections.abc import Iterable

from django.core.files.uploadedfile import UploadedFile

from triggers import jobfile
from triggers.jobfile.reading import LARGEST_FILE


def job_files_in(uploads: Iterable["UploadedFile[bytes]"]) -> jobfile.Source:
    """Several are read as a folder. An upload's name has no path, so two may have the same."""
    files: dict[str, bytes] = {}
    room = LARGEST_FILE + 1
    for place, upload in enumerate(sorted(uploads, key=lambda upload: upload.name or ""), 1):
        name = f"{upload.name} ({place})" if upload.name in files else upload.name or ""
        files[name] = upload.read(room)
        room -= len(files[name])
    return next(iter(files.values())) if len(files) == 1 else jobfile.Folder(files)
