import threading

from orchestration.runtime.loop import Loop, LoopGroup
from tests.support.waiting import wait_until


def test_loops_share_a_thread_and_keep_their_own_pace_errors_and_pokes():
    calls = {"failing": [], "seldom": [], "often": []}

    def loop(name, interval):
        def step():
            calls[name].append(threading.get_ident())
            if name == "failing":
                raise ValueError("no luck")

        return Loop(name, step, interval, uses_database=False)

    seldom = loop("seldom", 3600)
    group = LoopGroup("all", [loop("failing", 3600), seldom, loop("often", 0.01)])
    group.start()
    try:
        wait_until(lambda: len(calls["failing"]) > 1 and len(calls["often"]) > 2)
        assert len(calls["seldom"]) == 1
        seldom.poke()
        wait_until(lambda: len(calls["seldom"]) == 2)
    finally:
        group.stop()
    assert len({thread for each in calls.values() for thread in each}) == 1
