import pickle
import socket

import pytest

from health import network_errors
from health.phrases import edited, in_language, joined, phrase, series, versions_of, with_versions
from tests.support.ports import free_port

TOO_LONG = phrase("The text has {count:,} characters; the limit is {most:,}.", count=12_345, most=10_000)


def test_numbers_have_each_languages_separators():
    assert TOO_LONG == "The text has 12,345 characters; the limit is 10,000."
    assert in_language(TOO_LONG, "pt-br") == "O texto tem 12.345 caracteres; o limite é 10.000."


@pytest.mark.parametrize("language", ["en-GB", "fr", "", None])
def test_any_other_language_gets_english(language):
    assert in_language(TOO_LONG, language) == TOO_LONG


@pytest.mark.parametrize(
    "carry",
    [
        lambda text: "(" + text + ")",
        lambda text: joined(" ", ["a", text]),
        lambda text: series([text, "b"]),
        lambda text: edited(text, str.strip),
        lambda text: ValueError(text),
        lambda text: pickle.loads(pickle.dumps(text)),
        lambda text: with_versions(f"{text}", versions_of(text)),
    ],
)
def test_the_translation_travels_with_the_text(carry):
    assert "O texto tem" in in_language(carry(TOO_LONG), "pt-BR")
    assert "The text has" in str(carry(TOO_LONG))


def test_a_users_text_is_neither_translated_nor_filled_in():
    assert in_language("Failed", "pt-BR") == "Failed"
    assert in_language(series(["Failed", "{others} %s"]), "pt-BR") == "Failed e {others} %s"


def test_a_translation_names_the_cause_of_a_network_error():
    with pytest.raises(ConnectionRefusedError) as refused:
        socket.create_connection(("127.0.0.1", free_port()))
    wrapped = RuntimeError("no luck")
    wrapped.__cause__ = refused.value

    described = network_errors.described(wrapped)

    assert described == "RuntimeError: no luck"
    assert in_language(described, "pt-BR") == "A conexão foi recusada (RuntimeError: no luck)"
