import pytest

from executors.errors import Refused
from executors.models import FeatureFloor
from scheduler_project.facade import Scheduler
from tests.orchestration.test_feature_floor import register_as_0_1_0
from triggers.models import Calendar
from triggers.specs import CalendarSpec
from triggers.specs.times import instant

pytestmark = pytest.mark.django_db

BANKS = """\
calendars:
  banks: {country: BR, optional: [corpus christi, Carnival]}
jobs:
  - {name: pay, command: x, triggers: [{cron: "0 6 * * *", timezone: America/Sao_Paulo, calendar: banks}]}
"""


def test_named_holidays_are_stored_in_one_spelling_and_skipped():
    scheduler = Scheduler()
    scheduler.apply(BANKS)
    assert Calendar.objects.get().definition == {"country": "BR", "optional": ["Carnaval", "Corpus Christi"]}
    assert scheduler.apply(scheduler.export().as_data()).changes == ()
    (after_carnaval,) = scheduler.upcoming("pay", after=instant("2060-02-28T00:00Z"), count=1)
    assert after_carnaval.isoformat() == "2060-03-03T06:00:00-03:00"


def test_they_are_refused_beside_a_server_that_could_not_read_them():
    register_as_0_1_0(alive_for=600)
    with pytest.raises(Refused, match="Naming optional holidays needs a newer version"):
        Scheduler().apply(BANKS)
    assert not Calendar.objects.exists()


@pytest.mark.parametrize(("typed", "stored"), [("yes", {"optional": True}), ([], {}), (False, {})])
def test_all_or_none_is_stored_as_before(typed, stored):
    Scheduler().save_calendar("br", {"country": "BR", "optional": typed})
    assert Calendar.objects.get().definition == {"country": "BR", **stored}
    assert not FeatureFloor.objects.exists()


def test_a_stored_blackout_opens_whatever_its_offset():
    window = {"start": "2027-03-06T22:00:00+23:00", "end": "2027-03-07T04:00:00-03:00"}
    assert CalendarSpec.parse({"blackouts": [window]}).as_data() == {"blackouts": [window]}
