"""The measurements, in one JSON file. A later run replaces only what it measures again."""

import json
import math
import statistics
from datetime import UTC, datetime

NOISY_CORES = 0.25


class Results:
    """Runs are kept by case and system. In the file, null is a time beyond the cap."""

    def __init__(self, path):
        self._path = path
        self._data = self._stored()

    @property
    def about(self):
        return self._data["about"]

    def describe(self, facts):
        self._data = self._stored()
        self.about.update(facts)
        self._store()

    def save(self, case, system, runs):
        self._data = self._stored()
        entry = {
            "measured": datetime.now(UTC).isoformat(timespec="seconds"),
            "version": self.about[system.title],
            "python": self.about.get("Python"),
            "pool": system.pool,
            "runs": _plain(runs),
        }
        self._data["cases"].setdefault(case, {})[system.name] = entry
        self._store()

    def cases(self, prefix=""):
        return [case for case in self._data["cases"] if case.startswith(prefix)]

    def runs(self, case, system="agenda"):
        return self._entry(case, system).get("runs")

    def pool(self, case, system):
        return self._entry(case, system).get("pool")

    def versions(self, system):
        """The cases that were measured on each version of the system."""
        cases = {}
        for case, systems in self._data["cases"].items():
            if system in systems:
                cases.setdefault(systems[system]["version"], []).append(case)
        return cases

    def pythons(self):
        """The workloads that were measured, for any system, on each version of Python."""
        cases = {}
        for case, systems in self._data["cases"].items():
            for entry in systems.values():
                cases.setdefault(entry["python"], {})[case.split()[0]] = None
        return cases

    def disturbed(self):
        """What was measured while other programs kept the machine busy."""
        return [
            f"{case} {system}"
            for case, systems in self._data["cases"].items()
            for system, entry in systems.items()
            if "foreign_cores" in entry["runs"][0] and median(entry["runs"], "foreign_cores") > NOISY_CORES
        ]

    def _entry(self, case, system):
        return self._data["cases"].get(case, {}).get(system, {})

    def _stored(self):
        return json.loads(self._path.read_text()) if self._path.exists() else {"about": {}, "cases": {}}

    def _store(self):
        draft = self._path.with_suffix(".tmp")
        draft.write_text(json.dumps(self._data, indent=1, allow_nan=False) + "\n")
        draft.replace(self._path)


def median(runs, figure):
    """Of an even number of runs, the worse of the middle two."""
    return statistics.median_high(_values(runs, figure))


def worst(runs, figure):
    return max(_values(runs, figure))


def _values(runs, figure):
    return [math.inf if run[figure] is None else run[figure] for run in runs]


def ratios(runs, base, figure):
    """The figure of `runs` over that of `base`, for each round in which both ran."""
    rounds = {run["round"]: run for run in base or () if "round" in run}
    return [
        median([run], figure) / median([rounds[run["round"]]], figure)
        for run in runs or ()
        if run.get("round") in rounds
    ]


def _plain(value):
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return float(f"{value:.5g}") if math.isfinite(value) else None
    return value
