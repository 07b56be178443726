"""A seeded series of things that happen to two companies' jobs, and the rows that come of it.

No outcome depends on how long a step really takes: after each, the live rows are made an hour older, and
every delay and deadline lies half an hour off the full hour.
"""

import math
import random
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import count

from django.db import transaction
from django.db.models import F, Max, Min

from executors.clock import database_now
from executors.errors import Refused
from executors.models import Executor
from orchestration.claiming.backlog import Room
from orchestration.models import Execution, Hold
from orchestration.scheduling.due_one_offs import prepare_due
from orchestration.states import Outcome, Reason, Status
from scheduler_project import Scheduler
from tests.support.engine import FAILURE, SUCCESS, report
from triggers import catalog
from triggers.models import Job, Link, Semaphore, Trigger

HOUR = timedelta(hours=1)
MISFIRE_GRACE = 2.5 * 3600
# No more than the claimer goes on to judge of one batch. With more room, it would look again between.
AMPLE = Room(16, 16, 16)
_LOST = Outcome(Status.UNABLE_TO_DETERMINE, Reason.PROCESS_DIED)
_HANDLERS = {"python": ["known", "of-acme"], "task": ["known"], "owners": {"of-acme": "acme"}}
_KINDS = [
    *[{"command": "true"}, {"http": {"url": "http://127.0.0.1/never-called"}}] * 2,
    *[{"python": "known"}, {"task": "known"}] * 2,
    *[{"python": "missing"}, {"task": "missing"}, {"python": "of-acme"}],
]
_STEPS = [
    {"name": "first", "command": "true"},
    {"name": "other", "python": "known", "params": {"n": {"param": "n"}}},
    {
        "name": "last",
        "command": "true",
        "env": {"N": {"result": "first"}},
        "after": ["first"],
        "when": "always",
    },
]
_NAMES = ("a", "b", "c", "d", "e")
# Only the jobs that no other follows can be deleted.
_AFTER = {"c": ["a", "b"], "d": ["a"]}
_DELETABLE = ("c", "d", "e")
_SEMAPHORES = ("x", "y")
_SHARED = ("s", "t")
# A job has one for its overlap, pause, one-offs and their two keys; a company for its hold and limit.
MOST_LINES = 2 * (5 * len(_NAMES) + len(_SEMAPHORES) + 2) + len(_SHARED)
_TIMES = ("due_at", "late_at", "expires_at", "started_at")


def add_second_company(engine):
    engine.scheduler.add_company("acme")
    Executor.objects.update(handlers=_HANDLERS)


class Scenario:
    """`claim(room, lines_first)` gives the runs that started, and `released(run)` hears of each end."""

    def __init__(self, engine, seed, claiming):
        for model in (Execution, Hold, Link, Job, Semaphore):
            model._base_manager.all().delete()
        self._engine, self._claiming, self._dice = engine, claiming, random.Random(seed)
        self._schedulers = {one.company: one for one in (engine.scheduler, Scheduler("acme"))}
        # Triggers fire by a clock of their own, long ago.
        self._trigger_time = datetime(2020, 1, 1, tzinfo=UTC)
        self._definitions = count()
        self._jobs, self._capacities, self._running = {}, {}, {}
        self._places, self._rows = {}, {}
        # Companies, and jobs as (company, name).
        self._on_hold, self._paused = set(), set()
        # Each start that passed a limit, in words.
        self.excesses = []
        for name in _SHARED:
            self._set_capacity(None, name)
        for company in self._schedulers:
            for name in _SEMAPHORES:
                self._set_capacity(company, name)
            for name in _NAMES:
                self._define(company, name)

    def step(self):
        """Does one thing. Says which, and what came of it, in terms that hold on any database."""
        weights = {
            self._run_now: 7,
            self._fire: 4,
            self._one_offs: 3,
            self._claim: 9,
            self._finish: 7,
            self._stop: 1,
            self._decide: 2,
            self._age: 1,
            self._edit: 2.5,
            self._delete: 1,
            self._change_a_capacity: 1,
            self._change_a_concurrency: 1,
            self._backfill: 1,
            self._pause_or_resume: 2.5,
            self._end_a_hold if self._on_hold else self._hold: 4 if self._on_hold else 1,
        }
        action = self._dice.choices(list(weights), weights.values())[0] if self._rows else self._open
        action()
        self._make_older(HOUR)
        return {
            "action": action.__name__.lstrip("_"),
            "changed": self._changes(),
            "excesses": [*self.excesses],
        }

    def claim(self, room, lines_first=False):
        runs = self._claiming.claim(room, lines_first)
        in_pool = sum(run.needs_a_process for run in runs)
        if len(runs) > room.total or in_pool > room.pool or len(runs) - in_pool > room.loop:
            self.excesses.append(f"{len(runs)} started, {in_pool} of them in the pool, with {room}")
        for run in runs:
            self._admit(run)
        return runs

    def _admit(self, run):
        """Goes by the definitions that were applied, and not by what the claim says of itself."""
        job = self._jobs.get((run.company, run.job_name), {})
        job = {"overlap": "allow"} if run.parent_id else job
        needs = {(None if name in _SHARED else run.company, name) for name in job.get("semaphores", ())}
        needs.add((run.company, "concurrency"))
        key = self._engine.row(run.id).one_off_key
        for other in (self._engine.row(one.id) for one in self._running if one.job_id == run.job_id):
            both_are_one_offs = None not in (key, other.one_off_key)
            if key and key == other.one_off_key if both_are_one_offs else job.get("overlap") != "allow":
                self.excesses.append(f"{run.job_name} overlaps itself")
        by_hand = self._engine.row(run.id).cause in ("manual", "backfill")
        if run.company in self._on_hold or ((run.company, run.job_name) in self._paused and not by_hand):
            self.excesses.append(f"{run.job_name} started although it is held")
        if "wait_for" in job and run.wait_state.get("decision") != "approved":
            self.excesses.append(f"{run.job_name} started without its approval")
        self._running[run] = needs
        for key in needs:
            if sum(key in held for held in self._running.values()) > (self._capacities.get(key) or math.inf):
                self.excesses.append(f"{key} has more than {self._capacities[key]} holders")

    def _open(self):
        """For each gate, a row about which no other has anything to decide. Chance seldom makes one."""
        scheduler, plain = self._engine.scheduler, {"overlap": "allow", "command": "true"}
        cases = {
            "parent": plain,
            "follower": plain | {"after": ["parent", "a"]},
            "deleted": plain,
            "overdue": plain | {"start_deadline": "30m"},
            "no-handler": {"overlap": "allow", "python": "missing"},
            "exclusive": plain | {"overlap": "forbid"},
            "closing": {"overlap": "allow", "params": {"n": 1}, "steps": _STEPS},
            "waiter": plain | {"wait_for": {"approval": "operator"}},
            "holder": plain | {"semaphores": ["x"]},
        }
        jobs = {(scheduler.company, name): {"name": name, **keys} for name, keys in cases.items()}
        self._jobs |= jobs
        self._engine.apply(*jobs.values())
        scheduler.run("parent")
        for run in self.claim(AMPLE):
            self._end(run, SUCCESS)
        for name in (*cases, "exclusive"):
            scheduler.run(name)
        scheduler.delete("deleted")
        self._jobs["acme", "held"] = held = {"name": "held", **plain}
        self._engine.apply(held, scheduler=self._schedulers["acme"])
        self._hold("acme")
        self._schedulers["acme"].run("held")
        self._make_older(HOUR)
        self.claim(AMPLE)
        self._end_a_hold()
        self._set_concurrency("acme", 1)
        self._schedulers["acme"].run("held")
        self.claim(AMPLE)

    def _run_now(self):
        for company, name in self._dice.choices(self._jobs_among(_NAMES), k=self._dice.randint(1, 4)):
            self._schedulers[company].run(name)

    def _one_offs(self):
        company, name = self._dice.choice(self._jobs_among(_NAMES))
        keys = self._dice.choices([None, "k", "k", "other"], k=self._dice.randint(1, 3))
        self._schedulers[company].run_many(name, [{"key": key} for key in keys])
        prepare_due(database_now())

    def _fire(self):
        """The next trigger or, as after an outage, all of them for two slots."""
        earliest = Trigger.objects.aggregate(at=Min("next_fire_at"))["at"]
        if earliest is None:
            return
        newest = Execution.objects.aggregate(id=Max("id", default=0))["id"]
        outage = self._dice.choices([0, 24], [9, 1])[0] * HOUR
        self._trigger_time = max(self._trigger_time, earliest + outage)
        self._engine.fire(self._trigger_time)
        fired, now = Execution.objects.filter(pk__gt=newest, status=Status.PREPARING), database_now()
        for due_at in set(fired.values_list("due_at", flat=True)):
            fired.filter(due_at=due_at).update(**{name: F(name) + (now - due_at) for name in _TIMES})

    def _claim(self):
        total = self._dice.randint(1, 4)
        tight = Room(total, self._dice.randint(0, total), self._dice.randint(0, total))
        self.claim(self._dice.choice([tight, AMPLE]), self._dice.choice([True, False]))

    def _finish(self):
        for run in sorted(self._running, key=lambda run: run.id):
            if self._dice.random() < 0.6:
                outcome = self._dice.choices([SUCCESS, FAILURE, _LOST], [6, 3, 1])[0]
                if request := self._engine.row(run.id).stop_request:
                    outcome = Outcome(Status.INTERRUPTED, Reason(request[0]), request[1])
                self._end(run, outcome)

    def _end(self, run, outcome):
        report(run, outcome)
        del self._running[run]
        self._claiming.released(run)

    def _stop(self):
        if live := list(Execution.objects.filter(finished_at=None).select_related("company").order_by("id")):
            row = self._dice.choice(live)
            self._schedulers[row.company.slug].stop(row.pk)

    def _decide(self):
        for row in Execution.objects.filter(gate="wait:approval").select_related("company").order_by("id"):
            scheduler = self._schedulers[row.company.slug]
            with suppress(Refused):  # Its deadline has passed, or its job has changed.
                self._dice.choices([scheduler.approve, scheduler.reject], [4, 1])[0](row.pk)

    def _age(self):
        """Past every deadline, with new rows that no claim has seen."""
        self._run_now()
        self._fire()
        self._make_older(5 * HOUR)

    def _edit(self):
        """It may also bring back a job that was deleted."""
        self._define(self._dice.choice(list(self._schedulers)), self._dice.choice(_NAMES))

    def _delete(self):
        """A job that has just been asked to run."""
        if deletable := self._jobs_among(_DELETABLE):
            company, name = self._dice.choice(deletable)
            self._schedulers[company].run(name)
            with transaction.atomic():
                catalog.delete_jobs(Job.objects.filter(company__slug=company, name=name), self._trigger_time)
            del self._jobs[company, name]
            self._paused.discard((company, name))

    def _pause_or_resume(self):
        """Mostly a job that has something waiting, or one that is paused."""
        rows = Execution.objects.filter(status=Status.PREPARING).values_list("company__slug", "job_name")
        jobs = self._jobs_among(_NAMES)
        company, name = key = self._dice.choice(
            [one for one in jobs if one in {*rows, *self._paused}] or jobs
        )
        self._paused ^= {key}
        job = Job.objects.filter(company__slug=company, name=name)
        catalog.set_paused(job, key in self._paused, self._trigger_time)

    def _hold(self, company=None):
        company = company or self._dice.choice(list(self._schedulers))
        self._schedulers[company].hold()
        self._on_hold.add(company)

    def _end_a_hold(self):
        self._schedulers[self._on_hold.pop()].end_hold()

    def _change_a_capacity(self):
        name = self._dice.choice(_SEMAPHORES + _SHARED)
        self._set_capacity(None if name in _SHARED else self._dice.choice(list(self._schedulers)), name)

    def _change_a_concurrency(self):
        self._set_concurrency(self._dice.choice(list(self._schedulers)), self._dice.choice([None, 1, 2, 4]))

    def _set_concurrency(self, company, limit):
        self._capacities[company, "concurrency"] = limit
        self._schedulers[company].set_concurrency(limit)

    def _backfill(self):
        if triggered := sorted(key for key, job in self._jobs.items() if job.get("triggers")):
            company, name = self._dice.choice(triggered)
            self._schedulers[company].backfill(name, self._trigger_time - 60 * HOUR, self._trigger_time)

    def _jobs_among(self, names):
        return sorted((company, name) for company, name in self._jobs if name in names)

    def _set_capacity(self, company, name):
        self._capacities[company, name] = capacity = self._dice.randint(1, 3)
        if company:
            self._engine.apply(scheduler=self._schedulers[company], semaphores={name: capacity})
        else:
            self._engine.scheduler.save_semaphore(name, capacity, shared=True)

    def _define(self, company, name):
        pick = self._dice.choice
        trigger = {"every": "24h", "misfire": pick(["skip", "run_once", "run_all"])}
        self._jobs[company, name] = job = {
            "name": name,
            **pick(_KINDS),
            "overlap": pick(["allow", "forbid", "queue", "replace"]),
            "triggers": pick([[], [trigger], [trigger]]),
            "after": _AFTER.get(name, []),
            "rerun_if_lost": pick([True, False]),
            **pick([{}, {}, {}, {"wait_for": {"approval": "operator"}}]),
            **pick([{}, {}, {"start_deadline": "210m"}]),
            **pick([{}, {"retries": {"attempts": 2, "delay": "90m"}}]),
        }
        if self._dice.random() < 0.25:  # So that many rows start in a batch.
            job["overlap"] = "allow"
        elif semaphores := pick(
            [[], [], ["x"], ["x"], ["y"], ["x", "y"], ["s"], ["s"], ["s", "x"], ["s", "t"]]
        ):
            job |= {"semaphores": semaphores, "when_full": pick(["wait", "wait", "abort"])}
        # Each at its own second of the hour: triggers that are due together fire in no fixed order.
        self._trigger_time = self._trigger_time.replace(minute=0, second=0) + HOUR
        self._trigger_time += timedelta(seconds=next(self._definitions))
        self._engine.apply(job, scheduler=self._schedulers[company], now=self._trigger_time)

    def _make_older(self, by):
        Execution.objects.filter(finished_at=None).update(**{name: F(name) - by for name in _TIMES})

    def _changes(self):
        """Ids differ between plays, so an execution goes by its place in the order of ids."""
        semaphores = dict(Semaphore.with_hidden.values_list("id", "name"))
        rows = {}
        for row in Execution.objects.order_by("id").values(*_COMPARED):
            place = self._places.setdefault(row.pop("id"), len(self._places))
            line, _, key = row["gate"].partition(":")
            rows[f"#{place}"] = row | {
                "gate": semaphores[int(key)] if line in ("semaphore", "shared") else line,
                "held": sorted(semaphores.get(key, "") for key in row["held"] or ()),
                "late_at": bool(row["late_at"]),
                "previous_id": self._places.get(row["previous_id"]),
                "stop_request": row["stop_request"] and row["stop_request"][0],
            }
        links = Link.objects.values_list("job__company__slug", "job__name", "after__name", _COUNTED)
        rows |= {
            f"{company}: {job} after {after}": self._places.get(key) for company, job, after, key in links
        }
        before, self._rows = self._rows, rows
        return {key: row for key, row in rows.items() if row != before.get(key)}


_COUNTED = "succeeded_execution_id"
_COMPARED = (
    *("id", "company__slug", "job_name", "cause", "attempt", "previous_id", "status", "reason"),
    *("gate", "held", "exclusive", "late_at", "stop_request", "dead_letter"),
)
