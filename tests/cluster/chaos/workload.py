"""What the cluster is asked to do during a chaos run."""

from tests.cluster.evidence import command, function, request, task


def _each_second(misfire="run_once"):
    return [{"every": "1s", "misfire": misfire}]


SEMAPHORES = {"pair": 2, "turn": 1, "vault": 1, "mixed": 2, "ledger": 1, "line": 1}
SHARED_SEMAPHORES = {"across": 2}
# Each company's `concurrency`. A job is the default company's, unless it has the key `company`.
COMPANIES = {"default": None, "branch": 3}
_OFTEN = {"overlap": "allow", "triggers": _each_second()}
_WAITS = {"when_full": "wait", **_OFTEN}
_ACROSS = {"semaphores": ["across"], **_WAITS}
# Longer than `offline_after`, so that a run which is not stopped is still there when it is given up.
_LONG = 14
# The client makes and removes this file, and asks for one-offs of this handler, which has no saved job.
FLAG, BARE_HANDLER = "flag", "witness"

# What the client uses. It takes part in any run that has all of these.
CLIENTS_JOBS = [
    function("keyed", tags=["A", "B"], overlap="queue", triggers=_each_second()),
    function("burst", tags=["C", "A"], overlap="allow"),
    function("burst-in-line", tags=["B", "C"], semaphores=["line"]),
    {"name": "no-handler", "python": "missing"},
    command("approved", tags=["C", "B"], wait_for={"approval": "operator"}, **_OFTEN),
    function("after-file", tags=["A", "C"], wait_for={"file": FLAG}, semaphores=["line"], **_WAITS),
    command(
        "after-check",
        tags=["B", "A"],
        wait_for={"check": f"test -e {FLAG}", "every": 1},
        start_deadline=10,
        **_OFTEN,
    ),
    *(command(f"branch-{tag}", 0.2, company="branch", tags=[tag], **_OFTEN) for tag in "AB"),
]

JOBS = [
    *CLIENTS_JOBS,
    # Enough that are due together, and quick, for one pool process to be offered them all.
    *(function(f"quick-{number}", tags=["B", "C"], **_OFTEN) for number in range(4)),
    function("allow", 0.2, tags=["A", "B"], **_OFTEN),
    command("forbid", 1.4, tags=["A", "B", "C"], triggers=_each_second()),
    function("queue", 0.2, tags=["B", "C"], overlap="queue", triggers=_each_second("run_all")),
    function("replace", 2.4, tags=["C", "A"], overlap="replace", triggers=_each_second()),
    function("long", _LONG, tags=["B", "A"], triggers=_each_second("skip")),
    *(function(f"abort-{tag}", 0.8, tags=[tag], semaphores=["pair"], **_OFTEN) for tag in "ABC"),
    *(
        function(f"wait-{tag}", 0.2, tags=[tag], semaphores=["turn"], when_full="wait", **_OFTEN)
        for tag in "AC"
    ),
    command("vault", _LONG, tags=["C", "B"], semaphores=["vault"], **_OFTEN),
    function("pinned", tags=["B"], fallback_to_primary=False, triggers=_each_second("skip")),
    function("retry", fail_first=1, tags=["C"], retries={"attempts": 3, "delay": 1}, **_OFTEN),
    function("rerun", 0.6, rerun_if_lost=True, **_OFTEN),
    function("parent", 0.2, tags=["A", "C"], **_OFTEN),
    function("child", tags=["B"], after=["parent"], overlap="allow"),
    command("command-allow", 0.4, tags=["B", "A"], rerun_if_lost=True, **_OFTEN),
    task("task-allow", 0.2, tags=["C", "B"], **_OFTEN),
    task("task-long", _LONG, tags=["A", "C"], triggers=_each_second()),
    request("request-allow", 0.6, tags=["A", "B"], rerun_if_lost=True, **_OFTEN),
    request("request-retry", fail_first=1, tags=["B", "C"], retries={"attempts": 3, "delay": 1}, **_OFTEN),
    request("request-replace", 2.4, tags=["B", "A"], overlap="replace", triggers=_each_second()),
    request("request-long", _LONG, tags=["A", "C"], triggers=_each_second()),
    *(
        kind(f"{kind.__name__}-wait", 0.2, tags=[tag], semaphores=["mixed"], when_full="wait", **_OFTEN)
        for kind, tag in ((command, "A"), (task, "B"), (request, "C"))
    ),
    *(
        kind(f"{company}-across-{tag}", 0.2, company=company, tags=[tag], **_ACROSS)
        for company, kind, tags in (("default", function, "AC"), ("branch", command, "BC"))
        for tag in tags
    ),
    {
        "name": "branch-steps",
        "company": "branch",
        "steps": [
            command("left", 0.2, tags=["A"]),
            command("right", 0.2, tags=["C"], wait_for={"file": FLAG}),
        ],
        **_OFTEN,
    },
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
        **_OFTEN,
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


def due_every(seconds, jobs=JOBS):
    """The same jobs, as a lighter load."""
    return [
        job | {"triggers": [trigger | {"every": f"{seconds}s"} for trigger in job.get("triggers", ())]}
        for job in jobs
    ]
