"""The automaton of a pattern against Python's own regular expressions."""

import itertools
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from distsearch.constraints import regex_of
from distsearch.constraints.automaton import Automaton, check_constraint
from distsearch.records import Decoding, UserError

TEXTS = ["".join(each) for length in range(5) for each in itertools.product("aé \n", repeat=length)]
ATOMS = st.sampled_from(["a", "é", " ", ".", "[^a]", r"\s", r"\w", "(?i:É)", "(?:)", r"[^\s\S]"])
PATTERNS = st.recursive(
    ATOMS,
    lambda inner: (
        st.tuples(inner, st.sampled_from(["", "|"]), inner).map("".join)
        | st.builds("({}){}".format, inner, st.sampled_from(["*", "+", "?", "*?", "??", "{2}", "{0,2}"]))
    ),
    max_leaves=6,
)


def automaton_of(references=(), **constraint):
    return Automaton(regex_of(Decoding(**constraint), references))


@settings(max_examples=50)
@given(PATTERNS)
def test_an_automaton_accepts_what_python_matches(pattern):
    python = re.compile(rf"\s*(?:{pattern})\s*")
    assert list(filter(automaton_of(pattern=pattern).matches, TEXTS)) == list(filter(python.fullmatch, TEXTS))


@pytest.mark.parametrize("pattern", ["a|aé", "^(a|aé)$", r"\Aa|aé\Z", "aé??"])
def test_a_shorter_match_hides_no_longer_one_and_outer_anchors_change_nothing(pattern):
    automaton = automaton_of(pattern=pattern)
    assert [automaton.matches(text) for text in ("a", "\u3000aé\x1f", "aéa")] == [True, True, False]


def test_choices_and_references_are_plain_text():
    odd = r"a.b (c) [d] {2} $^*+?|\ #-&~ <é>"
    for automaton in (automaton_of(choices=("", f" {odd}\t", "x")), automaton_of([odd, "x"], pattern="{reference}")):
        assert [automaton.matches(text) for text in (odd, " x", odd.replace(".", "x"), "")] == [1, 1, 0, 0]


def test_a_long_count_beside_the_white_space_stays_small():
    automaton = automaton_of(pattern=".{0,500}")
    assert len(automaton.next) < 5000
    assert [automaton.matches(f"  {'é' * count} ") for count in (500, 501)] == [True, False]


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("(a", "no regular expression"),
        ("a)|(b", "no regular expression"),
        ("a(?=b)", "not supported"),
        (r"(a)\1", "not supported"),
        (r"\ba", "not supported"),
        ('{"a": 1}', "needs a backslash"),
        ("^a$|^b$", "leave out its"),
        ("[a&&b]", "backslash before"),
        ("[[:alpha:]]", "backslash before"),
        ("a*+a", "possessive"),
        ("(a|b)*a(a|b){40}", "too large"),
        ("((a{1000}){1000}){1000}", "too large"),
        ("a{200000}", "too large"),
    ],
)
def test_a_bad_pattern_is_refused(pattern, message):
    with pytest.raises(UserError, match=message):
        check_constraint(Decoding(pattern=pattern))


def test_no_choices_or_two_constraints_are_refused():
    with pytest.raises(UserError, match="choices is empty"):
        check_constraint(Decoding(choices=("", " ")))
    with pytest.raises(UserError, match="one constraint"):
        Decoding(choices=("a",), pattern="a")
