"""A job module that notes each use of the worker's shortcuts, so that a run can show that it met them."""

from pathlib import Path

from orchestration.claiming.claimer import Claimer
from orchestration.worker.offers import Offer
from tests.cluster.evidence import Evidence

_evidence = Evidence(Path(Evidence.NAME))
_withdraw, _claim_freed_places = Offer.withdraw, Claimer.claim_freed_places


def withdraw(offer):
    taken, others = _withdraw(offer)
    _evidence.write("offer", len(taken), len(others))
    return taken, others


def claim_freed_places(claimer, room):
    if runs := _claim_freed_places(claimer, room):
        _evidence.write("handed-over", len(runs))
    return runs


Offer.withdraw, Claimer.claim_freed_places = withdraw, claim_freed_places
