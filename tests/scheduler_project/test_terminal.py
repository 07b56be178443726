import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scheduler_project import terminal
from scheduler_project.console.output_html import output_html

PARTS = [
    *"ab \t\r\n\b\x07\x1b\x9b[];?é",
    "\x1b[2A",
    "\x1b[B",
    "\x1b[K",
    "\x1b[1K",
    "\x1b[2K",
    "\x1b[J",
    "\x1b[5G",
]
OUTPUTS = st.lists(st.sampled_from([*PARTS, "\x1b[1;31m", "\x1b[38;5m", "\x1b[m", "\x1b]0;t\x07"])).map(
    "".join
)
quickly = settings(derandomize=True, max_examples=300, deadline=None, database=None)


def shown(output):
    return "".join(span.text for span in terminal.rendered(output))


def live(*pieces):
    passing = terminal.LiveFilter()
    return "".join(
        one if isinstance(one, str) else one.text for piece in pieces for one in passing.feed(piece)
    )


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("a\tb\r\nc\r\n", "a\tb\nc\n"),
        (" 10%\r 50%\r100%\r\n", "100%\n"),
        ("downloading\rdone", "doneloading"),
        ("downloading\r\x1b[Kdone", "done"),
        ("downloading\x1b[2K\x1b[1Gdone", "done"),
        ("wait |\b/\b-\bok", "wait ok"),
        ("a 0%\nb 0%\n\x1b[2Aa 9%\n\n\x1b[Fb 5%\n", "a 9%\nb 5%\n"),
        ("one\ntwo\nthree\r\x1b[A\x1b[Jnew", "one\nnew"),
        ("a\x1b[3Cb", "a   b"),
        ("\x1b[?25l\x1b(B\x1b[1;31mred\x1b[0m\x07", "red"),
        ("\x1b]8;;https://example.com\x1b\\link\x1b]8;;\x1b\\", "link"),
        ("kept\n\x1b[2J\x1b[Hmore", "kept\nmore"),
        ("cut \x1b[3", "cut "),
    ],
)
def test_output_ends_up_as_on_a_terminal(output, expected):
    assert shown(output) == expected


def test_colours_become_styles_and_markup_stays_text():
    html = output_html("<b>\x1b[31m<i>\nstill\x1b[m plain")
    assert html.count('<span style="color: #f47174') == 2
    assert html.startswith("&lt;b&gt;<span")
    assert "&lt;i&gt;" in html
    assert html.endswith("</span> plain")


def test_moving_the_cursor_cannot_make_output_huge():
    assert len(shown("\x1b[999999999Cx\n" * 5000)) < 1_100_000


@quickly
@given(OUTPUTS, st.integers(0, 60))
def test_live_output_in_any_pieces_ends_up_as_the_whole_does(output, cut):
    assert terminal.is_plain(shown(output))
    assert shown(live(output[:cut], output[cut:])) == shown(output)
