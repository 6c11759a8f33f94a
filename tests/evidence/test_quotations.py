"""The rule by which a hidden value is recognised in a text."""

import html
import json
import shlex
import sys
from urllib.parse import quote, quote_plus

import pytest

from melra.evidence.quotations import Values, masked

KEY = "q7Zx91LkPw3Vb8aa"
AWKWARD = 'open "sésame" & it\'s\\ 100%41 <now>\n+🔑!'


def mask(text, *values, written=""):
    return masked(text, Values(values, "/srv/app").quoted_in(text, written))


@pytest.mark.parametrize(
    "spell",
    [
        str,
        quote,
        quote_plus,
        html.escape,
        lambda value: quote(quote(value, safe="")),
        lambda value: json.dumps(value)[1:-1],
        lambda value: json.dumps(value, ensure_ascii=False)[1:-1],
        lambda value: repr(value)[1:-1],
        lambda value: ascii(value)[1:-1],
        lambda value: repr(value.encode())[2:-1],
        lambda value: repr(json.dumps(value))[2:-2],
        lambda value: quote(json.dumps(value)[1:-1]),
        lambda value: shlex.quote(value)[1:-1],
    ],
)
def test_a_value_is_masked_however_it_is_escaped(spell):
    assert mask(f"a%20b\\n({spell(AWKWARD)}) failed", AWKWARD) == "a%20b\\n([redacted]) failed"


@pytest.mark.parametrize(
    ("value", "text", "shown"),
    [
        (
            "https://h.test/hook/abcdef?x=1",
            "https://h.test/hook/abcdef",
            "https://h.test/[redacted]",
        ),
        ("https://h.test/hook/abcdef", "url: /hook/abcdef/more", "url: /[redacted]/more"),
        ("https://h.test/hook/ab cd", "/hook/ab%20cd", "/[redacted]"),
        ("postgres://me:swordfish@db/x", "db refused swordfish", "db refused [redacted]"),
        (f"https://{KEY}.h.test", f"{KEY.lower()}.h.test is down", "[redacted].h.test is down"),
        (f"Bearer {KEY}", f"/bot{KEY}/send", "/bot[redacted]/send"),
        ("--password=swordfish", "swordfish is wrong", "[redacted] is wrong"),
        ("swordfish\n", "'swordfish'", "'[redacted]'"),
        ("./exports/people/", "exports/people/a.csv", "[redacted]/a.csv"),
        ("exports/./people", "exports/people/a.csv", "[redacted]/a.csv"),
        ("exports//people", "exports/people/a.csv", "[redacted]/a.csv"),
        ("/srv/app/exports/people", "no exports/people", "no [redacted]"),
        ("correct horse battery", "got 'correct hor...ery'", "got '[redacted]...ery'"),
        ("many words " * 50, f"bad: {'many words ' * 9}, sorry", "bad: [redacted], sorry"),
    ],
)
def test_the_part_of_a_value_that_a_text_has_is_masked(value, text, shown):
    assert mask(text, value) == shown


def test_values_that_overlap_leave_nothing_showing():
    assert mask("<abcdefghijkl>", "abcdefgh", "efghijkl") == "<[redacted]>"


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ("1", "exit code 1"),
        ("main", "no branch main in the domain"),
        ("seven77", "seven77"),
        ("https://api.example.com/v1", "https://api.example.com/v1/orders"),
        ("the connection to production", "connection refused in production"),
        ("/home/me/project/data.csv", "at /home/me/project/app.py:3"),
        ("%zz\\u12\\xg&#;", "%ff \\ud800 \\Uffffffff &#x110000; \\"),
    ],
)
def test_a_message_is_not_garbled(value, text):
    assert mask(text, value) == text


def test_what_an_author_wrote_is_shown_unless_it_is_a_key():
    text = f"dist/app.tar and {KEY}"
    assert mask(text, "dist/app.tar", KEY, written=text) == "dist/app.tar and [redacted]"


def test_a_search_takes_no_more_steps_among_many_values():
    def lines_run(count):
        values, lines = Values(f"customer-a{n:06}" for n in range(count)), []
        values.quoted_in("customer-a000001")

        def trace(frame, event, argument):
            lines.append(event)
            return trace

        before = sys.gettrace()
        sys.settrace(trace)
        try:
            assert values.quoted_in("no customer-a000099 and no customer-b...")
        finally:
            sys.settrace(before)
        return len(lines)

    assert lines_run(100) == lines_run(10_000)
