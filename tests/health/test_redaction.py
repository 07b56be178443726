import json
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from health import redaction
from health.redaction import keep_secret, redact


@pytest.fixture(autouse=True)
def _no_kept_secrets(monkeypatch):
    monkeypatch.setattr(redaction, "_secrets", set())


@pytest.mark.parametrize(
    ("text", "redacted"),
    [
        ("redis://:hunter2@cache:6379/0 refused", "redis://***@cache:6379/0 refused"),
        ("postgres://ana:p@ss/w#rd@db/agenda", "postgres://***@db/agenda"),
        ("https://ghp_abc@example.test/x", "https://***@example.test/x"),
        ("amqp://a:b@one and amqp://c:d@two", "amqp://***@one and amqp://***@two"),
        ("redis://:mytoken=abc@cache", "redis://***"),
        ("host=db password=a&b user=ana", "host=db password=*** user=ana"),
        (r"host=db PASSWORD = 'two \' words' user=ana", "host=db PASSWORD = *** user=ana"),
        ("postgres://db/x?password=a&sslmode=require", "postgres://db/x?password=***&sslmode=require"),
        ("/file?X-Amz-Signature=abc&api_key=d&page=2", "/file?X-Amz-Signature=***&api_key=***&page=2"),
        ("{'password': 'a b', 'user': 'ana'}", "{'password': ***, 'user': 'ana'}"),
        ("Authorization: Bearer abc.def", "Authorization: Bearer ***"),
    ],
)
def test_credentials_are_hidden(text, redacted):
    assert redact(text) == redacted


@pytest.mark.parametrize(
    "text",
    [
        "",
        "redis://cache:6379/0 told ana@example.test",
        "https://example.test/@ana",
        'password authentication failed for user "ana"',
    ],
)
def test_other_text_is_left_alone(text):
    assert redact(text) == text


@settings(derandomize=True, deadline=None, database=None)
@given(user=st.sampled_from(["", "ana", "ana@corp"]), password=st.text("XYZ@/:?#&=%'\"\\é", min_size=1))
def test_no_part_of_a_password_in_a_url_survives(user, password):
    assert (
        redact(f"cannot reach redis://{user}:{password}@cache/0 now")
        == "cannot reach redis://***@cache/0 now"
    )


@pytest.mark.parametrize("spell", [str, repr, json.dumps, lambda value: quote(value, safe="")])
def test_a_kept_secret_is_hidden_however_it_is_spelt(spell):
    keep_secret("ação \\ secreta\n")
    assert redact(spell("ação \\ secreta")).strip("'\"") == "***"


def test_overlapping_secrets_leave_nothing_of_either():
    keep_secret("abcdef")
    keep_secret("defghi")
    assert redact("<abcdefghi>") == "<***>"


def test_a_tiny_secret_is_hidden_only_as_a_word_and_an_empty_one_never():
    keep_secret("ab")
    keep_secret(" ")
    assert redact("ab table") == "*** table"
