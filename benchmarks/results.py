"""The measurements, in one JSON file. A later run replaces only what it measures again."""

import json
import math
import statistics
from datetime import UTC, datetime

NOISY_CORES = 0.25


class Results:
    """Runs are kept by case, system and number of workers. In the file, null is a time beyond the cap."""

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
            "runs": _plain(runs),
        }
        self._data["cases"].setdefault(case, {}).setdefault(system.name, {})[str(system.workers)] = entry
        self._store()

    def cases(self, prefix=""):
        return [case for case in self._data["cases"] if case.startswith(prefix)]

    def tried(self, case, system):
        """The runs, by number of workers, the latest measured last."""
        entries = self._data["cases"].get(case, {}).get(system, {})
        in_order = sorted(entries.items(), key=lambda item: item[1]["measured"])
        return {int(workers) if workers.isdigit() else workers: entry["runs"] for workers, entry in in_order}

    def best_workers(self, case, system):
        tried = self.tried(case, system)
        return min(tried, key=lambda n: (median(tried[n], "p99"), -median(tried[n], "started")), default=None)

    def best(self, case, system):
        return self.tried(case, system).get(self.best_workers(case, system))

    def latest(self, case, system):
        """The number of workers and the runs, or two Nones."""
        return next(reversed(self.tried(case, system).items()), (None, None))

    def versions(self, system):
        """The cases that were measured on each version of the system."""
        cases = {}
        for case, systems in self._data["cases"].items():
            for version in {entry["version"] for entry in systems.get(system, {}).values()}:
                cases.setdefault(version, []).append(case)
        return cases

    def disturbed(self):
        """What was measured while other programs kept the machine busy."""
        return [
            f"{case} {system} ({workers})"
            for case, systems in self._data["cases"].items()
            for system in systems
            for workers, runs in self.tried(case, system).items()
            if "foreign_cores" in runs[0] and median(runs, "foreign_cores") > NOISY_CORES
        ]

    def _stored(self):
        return json.loads(self._path.read_text()) if self._path.exists() else {"about": {}, "cases": {}}

    def _store(self):
        draft = self._path.with_suffix(".tmp")
        draft.write_text(json.dumps(self._data, indent=1, allow_nan=False) + "\n")
        draft.replace(self._path)


def median(runs, figure):
    """Of an even number of runs, the worse of the middle two."""
    return statistics.median_high(math.inf if run[figure] is None else run[figure] for run in runs)


def _plain(value):
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return float(f"{value:.5g}") if math.isfinite(value) else None
    return value
