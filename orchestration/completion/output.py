"""Stores what runs have printed, and their progress."""

from collections.abc import Sequence

from executors import encoding
from orchestration.completion.finishing import claimed_row
from orchestration.models import OutputChunk
from orchestration.running.output import Report
from orchestration.running.run import Run
from orchestration.runtime import sql

_TOKENS = f"SELECT id, claim_token FROM orchestration_execution WHERE id {sql.one_of('ids')}"


def store(reports: Sequence[tuple[Run, Report]]) -> None:
    """It may be repeated after an error. What is of a claim that the database has forgotten is dropped."""
    with sql.planned():
        tokens = dict(sql.run(_TOKENS, ids=sql.numbers(run.id for run, _ in reports)))
        own = [(run, report) for run, report in reports if tokens.get(run.id) == run.token]
        chunks = [
            {"execution_id": run.id, "position": position, "text": encoding.storable(text)}
            for run, report in own
            for position, text in report.chunks
        ]
        sql.insert("orchestration_outputchunk", chunks)
        for run, (_, dropped, progress) in own:
            if dropped:
                OutputChunk.objects.filter(
                    execution_id=run.id, position__range=(dropped[0], dropped[-1])
                ).delete()
            if progress:
                claimed_row(run.id, run.token).update(
                    progress=progress[0], progress_message=encoding.storable(progress[1])
                )
