"""What the screens say of executors, tags and a change of key."""

import re

from django.utils.html import strip_tags

from executors import key_rings
from executors.models import Executor, KeyRing
from scheduler_project import Scheduler
from tests.console.conftest import an_executor, url
from tests.support.environment import SECRET_KEY


def card(client, name):
    page = client.get(url("executors/")).text
    return " ".join(strip_tags(re.search(rf'aria-label="{name}">(.*?)</section>', page, re.S)[1]).split())


def test_another_companys_tag_is_labelled_and_shown_only_to_a_superuser(signed_in, things):
    Scheduler("globex").bind_tag("ERP", "server-a")
    assert "FAST globex: ERP" in card(signed_in("superuser"), "server-a")
    assert "ERP" not in card(signed_in("admin"), "server-a")


def test_an_acting_primary_is_told_from_a_chosen_one_and_can_be_chosen(signed_in, things):
    client = signed_in("superuser")
    assert re.search("acting primary.*Choose as primary", card(client, "server-a"))
    client.post(url(f"executors/{things.online}/primary/"))
    assert "chosen primary" in card(client, "server-a")
    assert "Choose as primary" not in card(client, "server-a")
    an_executor("server-c")
    Scheduler().maintenance("server-a")
    assert re.search("chosen primary, away.*It is finishing its runs", card(client, "server-a"))
    assert "acting primary" in card(client, "server-c")


def test_removing_a_tag_says_what_becomes_of_its_jobs(acme, signed_in, things):
    for name in ("SPARE", "UNUSED"):
        acme.bind_tag(name, "server-a")
    own_tags = [{"every": "1h", "tags": ["FAST"]}]
    jobs = {
        "next": {"tags": ["FAST", "SPARE"]},
        "falls-back": {"tags": ["fast", "UNBOUND"]},
        "alone": {"tags": ["FAST"], "fallback_to_primary": False},
        "by-its-trigger": {"tags": ["SPARE", "FAST"], "fallback_to_primary": False, "triggers": own_tags},
    }
    acme.apply({"jobs": [{"name": name, "command": "true", **keys} for name, keys in jobs.items()]})
    assert re.findall('confirm="Remove this tag. (.*?)"', signed_in("superuser").get(url("tags/")).text) == [
        "2 jobs will have nowhere to run. 1 job will run on the primary. 1 job will use its other tags.",
        "2 jobs will use their other tags.",
        "No job names it.",
    ]


def test_retiring_one_that_has_a_run_says_so(signed_in, things):
    heir = an_executor("server-c")
    form = {"to": heir.uuid}
    page = signed_in("superuser").post(url(f"executors/{things.online}/retire/"), form, follow=True)
    assert "It still has 1 run: retire it again" in page.text
    assert Executor.objects.get(name="server-a").maintenance


def test_a_superuser_ends_a_change_of_key(signed_in, things, configure):
    client = signed_in("superuser")
    assert "Change of secret key" not in client.get(url("companies/")).text
    configure(secret_key="the-new-key", old_secret_keys=(SECRET_KEY,))
    assert "Change of secret key" not in signed_in("admin").get(url("companies/")).text
    assert "Servers to restart with the new key" in client.get(url("companies/")).text
    KeyRing.objects.update(fingerprints=list(key_rings.own_keys()))
    assert "Encrypt with the current key" in client.get(url("companies/")).text
    page = client.post(url("secrets/rekey/"), {"back": url("companies/")}, follow=True).text
    assert "with the current key: 1." in page
    assert "You can remove old_secret_keys" in page
