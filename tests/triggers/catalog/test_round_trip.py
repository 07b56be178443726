"""Whatever is applied can be exported, and the export makes the same jobs elsewhere."""

import json
from random import Random

import pytest

from executors.models import Company
from tests.triggers.catalog.conftest import at
from triggers import catalog, jobfile
from triggers.specs import Document

AWKWARD = [
    *(
        "007",
        "1.10",
        "1e3",
        "0x1F",
        "no",
        "NO",
        "true",
        "null",
        "~",
        "18:30",
        "2027-01-25",
        "<<",
        "=",
        ".inf",
    ),
    *(
        "*",
        "@x",
        "- a",
        "a: b",
        "a #b",
        "[a]",
        "{a}",
        "a, b",
        "!x",
        "&x",
        "%x",
        "|",
        ">",
        "'",
        '"',
        "\\",
        "?",
    ),
    *("ação", "日本", "😀", "\\ud83d\\ude00", "---", "a\xa0b"),
]
SPACED = [" a", "a ", "a\nb", "a\n", "\n\n a\n\n", "\ta", "a\rb", "\x1b[0m", "\x85", "\u2028", "\ufeff", ""]
RULES = [
    {"cron": "*/5 * * * *"},
    {"cron": "@daily", "calendar": "br", "on_closed_day": "next"},
    {"cron": "0 0 9 LW * ?", "start": "2027-04-01", "end": "9999-12-31"},
    {"every": 1.5},
    {"every": "1d2h", "start": "2020-01-01T00:00:00.250-03:00"},
    {"at": "2027-11-07T01:30"},
    {"at": "2020-01-01T00:00Z", "paused": True},
    {"business_day": -1, "time": "6:00:30", "calendar": "br"},
]
CALENDAR = {
    "country": "br",
    "workweek": "mon-sat",
    "closed": ["2027-01-25"],
    "blackouts": [{"start": "2027-03-06T22:00-03:00", "end": "2027-03-07T04:00Z", "reason": "no"}],
}


class Maker(Random):
    def text(self):
        return "".join(self.choices(AWKWARD + SPACED, k=self.randint(1, 2)))

    def value(self, depth=0):
        scalars = [self.text(), None, True, -7, 10**25, 1.0, 0.1, -0.0, 1e-7, 1e300]
        if depth < 2 and self.random() < 0.3:
            return self.choice([[self.value(depth + 1)], {self.text(): self.value(depth + 1)}, [], {}])
        return self.choice(scalars)

    def some(self, **keys):
        return {key: value for key, value in keys.items() if self.random() < 0.5}

    def trigger(self):
        return self.some(
            timezone=self.choice(["America/New_York", "Asia/Kathmandu"]),
            spread="5m",
            misfire="run_all",
            tags=self.sample(AWKWARD, 2),
            params={self.text(): self.value()},
            paused=True,
        ) | self.choice(RULES)

    def job(self, name, earlier):
        env = {"A": self.text(), "B": {"secret": "S"}}
        request = self.some(method="get", headers={"X-A": "007", "X-B": {"secret": "S"}}, body=self.value())
        kinds = [
            {"command": "x" + self.text(), **self.some(env=env, stdin=self.text(), cwd="/a b", user="007")},
            {self.choice(["python", "task"]): name, **self.some(args=[self.value(), self.value()])},
            {"http": {"url": "https://example.com/a?b=c#d", **request}},
        ]
        return {"name": name, **self.choice(kinds)} | self.some(
            description=self.text(),
            params={self.text(): self.value(), "key": {"secret": "S"}},
            tags=self.sample(AWKWARD, 3),
            fallback_to_primary=False,
            overlap="queue",
            semaphores=["no", "1"],
            when_full="wait",
            timeout=0.25,
            start_deadline="1h30m",
            retries={"attempts": self.randint(1, 3), "delay": self.choice([0, 30, "2m"])},
            rerun_if_lost=True,
            after=self.sample(earlier, min(2, len(earlier))),
            paused=True,
            triggers=[self.trigger() for _ in range(self.randint(1, 3))],
        )


def rows(company):
    def columns(row):
        apart = ("_state", "id", "company_id", "job_id", "calendar_id", "created_at", "shift", "next_fire_at")
        return {key: value for key, value in vars(row).items() if key not in apart}

    return [
        (columns(stored.job), stored.semaphores, stored.after, [columns(row) for row in stored.triggers])
        for stored in catalog.load(company.jobs.order_by("name"))
    ]


@pytest.mark.parametrize("seed", range(8))
def test_an_export_gives_the_same_jobs_in_an_empty_company(company, seed):
    maker, now = Maker(seed), at("12:20")
    jobs = [maker.job(name, AWKWARD[:index]) for index, name in enumerate(AWKWARD)]
    document = Document.parse({"semaphores": {"no": 1, "1": 2}, "calendars": {"br": CALENDAR}, "jobs": jobs})
    catalog.apply(company, document, now)
    assert catalog.apply(company, document, now).changes == []

    exported = catalog.export(company)
    for slug, text in {"yaml": jobfile.dump(exported), "json": json.dumps(exported.as_data())}.items():
        read, empty = jobfile.read(text.encode()).document, Company.objects.create(slug=slug)
        assert catalog.apply(company, read, now, prune=True).changes == []
        catalog.apply(empty, read, now)
        assert rows(empty) == rows(company)
        assert catalog.export(empty) == exported
