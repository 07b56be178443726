"""How long `agenda apply` takes for a vendor's file: at first, unchanged, and with every schedule moved."""

import json
import time

COMPANIES, JOBS, TARGET = 300, 15, 15
CASES = {"first": 3, "unchanged": 3, "changed": 4}


def templates(bench):
    size, runs = bench.size(COMPANIES), {case: [] for case in CASES}
    for _ in range(bench.runs):
        with bench.installed(MULTI_TENANT_ENABLED="true") as agenda:
            bench.warm_up(agenda)
            for case, hour in CASES.items():
                path = agenda.site.write("vendor.json", json.dumps(vendor_file(size, hour)))
                began = time.monotonic()
                agenda.site.cli("apply", path, timeout=600)
                took = time.monotonic() - began
                [(jobs,)] = agenda.sql("SELECT count(*) FROM triggers_job WHERE template = 'erp'")
                runs[case].append({"took": took, "jobs": jobs, "cap": bench.cap})
                bench.record(f"templates-{case}", agenda, runs[case])


def vendor_file(companies, hour):
    """Every job has variables, and a spread, so no two companies' jobs or schedules are alike."""
    trigger = {"timezone": {"var": "zone"}, "calendar": "banks", "spread": "30m"}
    jobs = [
        {
            "name": f"integration-{number}",
            "command": f"true {number}",
            "env": {"CNPJ": {"var": "cnpj"}},
            "semaphores": ["erp"],
            "retries": {"attempts": 3},
            "triggers": [{"cron": f"{number} {hour} * * *", **trigger}],
        }
        for number in range(JOBS)
    ]
    template = {
        "vars": {"cnpj": None, "zone": "America/Sao_Paulo"},
        "semaphores": {"erp": 2},
        "calendars": {"banks": {"country": "BR"}},
        "alerts": ["oncall@example.com"],
        "jobs": jobs,
    }
    entries = {f"customer-{n}": {"use": ["erp"], "vars": {"cnpj": f"{n:014}"}} for n in range(companies)}
    return {"templates": {"erp": template}, "companies": entries}
