"""A pattern's filter and checker against Python's own regular expressions."""

import itertools
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from distsearch.constraints import time_limit
from distsearch.constraints.automaton import START, Automaton
from distsearch.constraints.constraint import Pattern, check_constraint, constraint_of
from distsearch.constraints.patterns import PatternFilter
from distsearch.records import Decoding, Searches, Task, Unsearchable, UserError
from distsearch.records.errors import ConstraintFailure
from tests.constraints.filters import TEXTS, admitted

REGULAR = ["a", "é", " ", ".", "[^a]", r"\s", r"\w", "(?i:É)", "(?:)", r"[^\s\S]", "(?s:.)", "\n"]
FORMS = ["({})*", "({})+", "({})?", "({})*?", "({}){{2}}", "({}){{,2}}", "({})"]
CONTEXTUAL = ["(?={})", "(?!{})", "(?>{})", "({})*+", "(?m:{})", "(?i:{})", r"({})\1", "(a)?(?(1){}|é)"]


def patterns(atoms, forms):
    return st.recursive(
        st.sampled_from(atoms),
        lambda inner: (
            st.tuples(inner, st.sampled_from(["", "", "|"]), inner).map("".join)
            | st.builds(str.format, st.sampled_from(forms), inner)
        ),
        max_leaves=6,
    )


def line(decoding, **own):
    return constraint_of(decoding, Task(line=1, source="s.", searches=Searches(), **own))


@settings(max_examples=60)
@given(patterns(REGULAR, FORMS))
def test_a_regular_patterns_filter_is_exact(pattern):
    python, constraint = re.compile(rf"\s*(?:{pattern})\s*"), Pattern(pattern)
    matches = list(filter(python.fullmatch, TEXTS))
    assert constraint.is_exact and admitted(constraint.filter, automaton=Automaton.with_outer_space) == matches
    assert list(itertools.compress(TEXTS, constraint.check(TEXTS))) == matches


@settings(max_examples=250)
@given(
    patterns([*REGULAR, "^", "$", r"\A", r"\Z", r"\b", r"\B", "(?<=a)", "(?<!a)", r"(?a:\W)"], FORMS + CONTEXTUAL),
    st.booleans(),
)
def test_any_patterns_filter_admits_every_match(pattern, search):
    try:
        python = re.compile(pattern)
    except re.error:
        assume(False)
    matches = list(filter(python.search if search else python.fullmatch, TEXTS))
    translated = PatternFilter(pattern, search=search)
    found = admitted(translated.expression)
    assert found == matches if translated.is_exact else set(found) >= set(matches)
    if (example := translated.expression.example) is not None:
        assert admitted(translated.expression, [example.decode()])


@pytest.mark.parametrize(
    ("pattern", "matches", "others"),
    [
        ("[0-9]{,3}", ["", "123"], ["1234"]),
        (r"\<a\>", ["<a>"], ["a"]),
        ("(?i)^(yes|no)$", [" YES\n", "yeſ"], ["yes no"]),
        ("^yes$|^no$", ["\u3000no\x1f"], ["yesno"]),
        ("a{1, 2}", ["a{1, 2}"], ["a", "aa"]),
        ("(?x)a [a b] b # [ \\p{Lu}\n", ["a b"], ["a  b"]),
        ('{"a": 1}', ['{"a": 1}'], ["a"]),
        ("[[:alpha:]]", ["a]"], ["b"]),
        (r"\p{Lu}[^\p{L}\d]\PL[\p{Greek}x]", ["É-1λ", "A  x"], ["é-1λ", "Éa1λ", "É-aλ", "É-1y"]),
        (r"\\p{2}", ["\\pp"], ["p"]),
        (r"(\w+) \1", ["ab ab"], ["ab ba"]),
        (r"(?=.*a)(?=.*b).*", ["ba"], ["aa"]),
        (r".*\bcat\b.*", ["a cat."], ["cats"]),
        (".{0,5000}", ["é" * 5000], ["é" * 5001]),
    ],
)
def test_a_pattern_means_what_python_says(pattern, matches, others):
    constraint = Pattern(pattern)
    assert constraint.check(matches + others) == [True] * len(matches) + [False] * len(others)
    assert admitted(constraint.filter, matches, Automaton.with_outer_space) == matches


@pytest.mark.parametrize("pattern", ["(a|b)*a(a|b){40}", "((a{1000}){1000}){1000}", "a{200000}"])
def test_a_pattern_with_very_many_states_costs_only_those_that_are_reached(pattern):
    automaton = Automaton(Pattern(pattern).filter)
    assert automaton.after(START, b"a" * 30) and len(automaton.members) < 100


def test_choices_and_fields_are_plain_text():
    odd = r"a.b (c) [d] {2} {x} $^*+?|\ #-&~ <é>"
    for constraint in (
        line(Decoding(choices=("", f" {odd}\t", "x"))),
        line(Decoding(), choices=(odd, "x")),
        line(Decoding(pattern="(?x) {reference}"), fields={"reference": (odd, "x"), "x": "y"}),
    ):
        assert constraint.check([odd, " x", odd.replace(".", "x"), ""]) == [True, True, False, False]
        assert constraint.texts == {odd, "x"}
    assert line(Decoding(pattern=r"{source}{L}+\p{L}{other}"), fields={"L": "ab"}).check(["s.ababx{other}"]) == [True]
    with pytest.raises(Unsearchable, match="has no reference"):
        line(Decoding(pattern="{reference}"), fields={"reference": ()})


@pytest.mark.parametrize(
    ("constraint", "message"),
    [
        ({"pattern": "(a"}, "no regular expression: missing"),
        ({"pattern": r"\p{Nothing}"}, "no Unicode property"),
        ({"pattern": "(" * 2000 + ")" * 2000}, "no regular expression"),
        ({"pattern": "a" * 1_000_001}, "too large"),
        ({"pattern": ""}, "pattern is empty"),
        ({"choices": ("", " ")}, "choices is empty"),
        ({"choices": ("a",), "pattern": "a"}, "one constraint"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_constraint_is_refused(constraint, message):
    with pytest.raises(UserError, match=message):
        check_constraint(Decoding(**constraint))


def test_a_slow_checker_is_stopped_in_any_thread(monkeypatch):
    monkeypatch.setattr(time_limit, "SECONDS", 0.05)

    def check():
        with pytest.raises(ConstraintFailure, match=r"'a{40}'.* took over"):
            Pattern("(a+)+b").check(["ab", "a" * 60])
        assert Pattern("(a+)+b").check(["ab", "a"]) == [True, False]

    check()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(check).result()
