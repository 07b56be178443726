"""What the cluster is asked to do during a chaos run."""

from tests.cluster.evidence import command, function, request, task


def _each_second(misfire="run_once"):
    return [{"every": "1s", "misfire": misfire}]


SEMAPHORES = {"pair": 2, "turn": 1, "vault": 1, "mixed": 2, "ledger": 1}
_SHARED = {"overlap": "allow", "triggers": _each_second()}
# Longer than `offline_after`, so that a run which is not stopped is still there when it is given up.
_LONG = 14

JOBS = [
    function("allow", 0.2, tags=["A", "B"], **_SHARED),
    command("forbid", 1.4, tags=["A", "B", "C"], triggers=_each_second()),
    function("queue", 0.2, tags=["B", "C"], overlap="queue", triggers=_each_second("run_all")),
    function("replace", 1.4, tags=["C", "A"], overlap="replace", triggers=_each_second()),
    function("long", _LONG, tags=["B", "A"], triggers=_each_second("skip")),
    *(function(f"abort-{tag}", 0.8, tags=[tag], semaphores=["pair"], **_SHARED) for tag in "ABC"),
    *(
        function(f"wait-{tag}", 0.2, tags=[tag], semaphores=["turn"], when_full="wait", **_SHARED)
        for tag in "AC"
    ),
    command("vault", _LONG, tags=["C", "B"], semaphores=["vault"], **_SHARED),
    function("pinned", tags=["B"], fallback_to_primary=False, triggers=_each_second("skip")),
    function("retry", fail_first=1, tags=["C"], retries={"attempts": 3, "delay": 1}, **_SHARED),
    function("rerun", 0.6, rerun_if_lost=True, **_SHARED),
    function("parent", 0.2, tags=["A", "C"], **_SHARED),
    function("child", tags=["B"], after=["parent"], overlap="allow"),
    command("command-allow", 0.4, tags=["B", "A"], rerun_if_lost=True, **_SHARED),
    task("task-allow", 0.2, tags=["C", "B"], **_SHARED),
    task("task-long", _LONG, tags=["A", "C"], triggers=_each_second()),
    request("request-allow", 0.6, tags=["A", "B"], rerun_if_lost=True, **_SHARED),
    request("request-retry", fail_first=1, tags=["B", "C"], retries={"attempts": 3, "delay": 1}, **_SHARED),
    request("request-replace", 1.4, tags=["B", "A"], overlap="replace", triggers=_each_second()),
    request("request-long", _LONG, tags=["A", "C"], triggers=_each_second()),
    *(
        kind(f"{kind.__name__}-wait", 0.2, tags=[tag], semaphores=["mixed"], when_full="wait", **_SHARED)
        for kind, tag in ((command, "A"), (task, "B"), (request, "C"))
    ),
    {
        "name": "diamond",
        "steps": [
            function("left", 0.2, tags=["A", "B"], rerun_if_lost=True),
            command("right", 0.2, tags=["B", "C"]),
            task(
                "join",
                fail_first=1,
                tags=["C", "A"],
                after=["left", "right"],
                retries={"attempts": 2, "delay": 0},
            ),
            command("tidy", after=["join"], when="always", semaphores=["ledger"]),
        ],
        **_SHARED,
    },
    {
        "name": "serial",
        "steps": [
            command("first", 1, tags=["C", "A"]),
            function("second", 0.4, tags=["A", "B"], after=["first"], semaphores=["ledger"]),
            function("rescue", after=["second"], when="failure"),
        ],
        "triggers": _each_second(),
    },
]
