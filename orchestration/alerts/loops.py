"""Alerting's two loops in Beat."""

from orchestration.alerts.sending import Sender
from orchestration.alerts.watching import Watcher
from orchestration.runtime.loop import Loop


def alert_loops() -> list[Loop]:
    def poke_sending() -> None:
        sending.poke()

    sending: Loop = Loop("alert-sending", Sender(poke_sending).step, 2)
    return [Loop("alert-watching", Watcher(poke_sending).step, 1), sending]
