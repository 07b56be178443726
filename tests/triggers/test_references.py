import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from triggers import references
from triggers.specs import Invalid, JobSpec, checked_data, checked_params

WORDS = st.sampled_from(["secret", "prefix", "name", "literal", "TOKEN"])
VALUES = st.dictionaries(
    WORDS,
    st.recursive(WORDS | st.none(), lambda inner: st.dictionaries(WORDS, inner, max_size=2), max_leaves=4),
)
quickly = settings(derandomize=True, max_examples=300, deadline=None, database=None)


@quickly
@given(VALUES)
def test_data_of_any_shape_names_no_secret_and_arrives_as_it_was_given(data):
    stored = checked_data(data)
    assert references.secret_names(stored) == set()
    assert references.resolved(stored, {}) == references.written(stored) == data


@quickly
@given(VALUES)
def test_params_are_read_as_version_0_1_0_read_them(params):
    named = {key: value["secret"] for key, value in params.items() if list(value or ()) == ["secret"]}
    if not all(isinstance(name, str) for name in named.values()):
        with pytest.raises(Invalid):
            checked_params(params)
        return
    stored = checked_params(params)
    secrets = {name: f"value of {name}" for name in references.secret_names(stored)}
    assert references.resolved(stored, secrets) == params | {
        key: secrets[name] for key, name in named.items()
    }


def test_a_prefix_comes_before_the_secret_in_env_and_headers_and_is_data_in_params():
    values = {"A": {"secret": "TOKEN", "prefix": "Bearer "}}
    command = JobSpec.parse({"name": "a", "command": "true", "env": values})
    request = JobSpec.parse({"name": "a", "http": {"url": "https://erp.example", "headers": values}})
    for stored in (command.options["env"], request.options["headers"]):
        assert references.secret_names(stored) == {"TOKEN"}
        assert references.resolved(stored, {"TOKEN": "abc"}) == {"A": "Bearer abc"}
    assert references.resolved(checked_params(values), {"TOKEN": "abc"}) == values


def test_it_is_imported_without_django():
    code = "import sys, triggers.references; assert 'django' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
