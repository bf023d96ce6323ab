"""A JSON schema's filter and checker against the `jsonschema` library."""

import datetime
import itertools
import json
import random
import uuid
from typing import Annotated, Literal

import jsonschema
import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from distsearch.constraints.automaton import START, Automaton
from distsearch.constraints.constraint import JsonSchema, check_constraint
from distsearch.constraints.json_numbers import Bound, number_between
from distsearch.constraints.validation import FORMATS
from distsearch.records import Decoding, UserError
from tests.constraints.filters import admitted

SCALARS = [None, True, 0, 1, 1.0, -12, 1.5, 1e-7, 1e22, "", "é", 'a"\n', "😀x", "abcd", "2024-02-29", "2023-02-29"]
VALUES = [
    *SCALARS,
    *(list(each) for count in range(4) for each in itertools.product([1, "é", []], repeat=count)),
    *(
        dict(zip(names, each, strict=True))
        for count in range(3)
        for names in itertools.permutations(["a", "ab", "é"], count)
        for each in itertools.product([1, "é", {"a": [{}]}], repeat=count)
    ),
]
FORMS = {"indent": 1}, {"separators": ",:", "ensure_ascii": False}
NAMES, COUNTS, NUMBERS = st.sampled_from(["a", "ab", "é"]), st.integers(0, 2), st.sampled_from([-12, 0, 1, 1.25, 1e22])
PLAIN_KEYWORDS = {
    "type": st.lists(
        st.sampled_from(["null", "boolean", "integer", "number", "string", "array", "object"]), min_size=1, unique=True
    ),
    "enum": st.lists(st.sampled_from(VALUES), min_size=1, max_size=3),
    "const": st.sampled_from(VALUES),
    "required": st.lists(NAMES, min_size=1, unique=True),
    "pattern": st.sampled_from(["^a", "é|x$", "^$", r"^.{2}\Z", r"(?i)\bABC"]),
    "format": st.sampled_from(["date", "email", "uuid", "unknown"]),
    "uniqueItems": st.booleans(),
    **dict.fromkeys(["minLength", "maxLength", "minItems", "maxItems", "maxProperties"], COUNTS),
    **dict.fromkeys(["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"], NUMBERS),
}


def some_of(keywords):
    pairs = st.one_of([st.tuples(st.just(key), values) for key, values in keywords.items()])
    return st.lists(pairs, min_size=1, max_size=3).map(dict)


def with_subschemas(inner):
    inner_or_root = inner | st.just({"$ref": "#"})
    keywords = {
        **dict.fromkeys(["items", "additionalProperties", "contains"], inner_or_root),
        **dict.fromkeys(["allOf", "anyOf", "oneOf", "prefixItems"], st.lists(inner, min_size=1, max_size=2)),
        **dict.fromkeys(["properties", "patternProperties"], st.dictionaries(NAMES, inner_or_root, max_size=2)),
        **dict.fromkeys(["not", "if", "then"], inner),
    }
    return st.builds(dict.__or__, some_of(keywords), some_of(PLAIN_KEYWORDS) | st.just({}))


SCHEMAS = st.recursive(some_of(PLAIN_KEYWORDS) | st.booleans(), with_subschemas, max_leaves=5)


def constraint_of(schema):
    return JsonSchema(json.dumps(schema))


def assert_agrees_with_the_library(schema, values=VALUES):
    draft, constraint = jsonschema.validators.validator_for(schema), constraint_of(schema)
    validity = list(map(draft(schema, format_checker=draft.FORMAT_CHECKER).is_valid, values))
    assert constraint.check([json.dumps(value) for value in values]) == validity
    valid = [json.dumps(value, **form) for value in itertools.compress(values, validity) for form in FORMS]
    assert admitted(constraint.filter, valid) == valid
    if example := constraint.filter.example:
        assert admitted(constraint.filter, [example.decode()])
    return validity


@settings(max_examples=80)
@given(SCHEMAS, st.sampled_from(["draft/2020-12", "draft/2020-12", "draft-07"]))
def test_no_valid_value_is_missed_and_no_other_accepted(schema, draft):
    named = {"$schema": f"http{'s' * ('/' in draft)}://json-schema.org/{draft}/schema"}
    assert_agrees_with_the_library(named | schema if isinstance(schema, dict) else schema)


CLOSED = {"type": "object", "additionalProperties": False}
DRAFT_4 = {"$schema": "http://json-schema.org/draft-04/schema#"}


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "string", "minLength": 1, "maxLength": 2, "pattern": "é|x"},
        {"format": "date", "type": "string"},
        {"enum": ["é", [1, "é"], {"ab": 1, "a": "é"}, True], "type": ["string", "array", "object"]},
        {"type": "array", "prefixItems": [{"type": "string"}], "items": {"const": []}, "minItems": 2, "maxItems": 2},
        {"type": "object", "properties": {"a": {"type": "string"}, "ab": False}, "required": ["é"]},
        CLOSED | {"properties": {"é": {"const": "é"}}, "patternProperties": {"b$": {"type": "object"}}},
        {"allOf": [CLOSED | {"properties": {"a": {}}}, {"$ref": "#/$defs/x"}], "$defs": {"x": {"required": ["a"]}}},
        DRAFT_4 | {"$ref": "#/definitions/x", "type": "null", "definitions": {"x": {"type": "array", "const": 1}}},
        DRAFT_4 | {"type": "array", "items": [{"type": "array"}], "additionalItems": False},
        {
            "$id": "urn:a",
            "$ref": "urn:b",
            "$defs": {"b": {"$id": "urn:b", "$ref": "#/$defs/b", "$defs": {"b": CLOSED}}},
        },
    ],
    ids=str,
)
def test_the_usual_keywords_prune_all_that_is_invalid(schema):
    validity, texts = assert_agrees_with_the_library(schema), list(map(json.dumps, VALUES))
    assert admitted(constraint_of(schema).filter, texts) == list(itertools.compress(texts, validity)) != []


NUMERALS = [
    sign + whole + fraction
    for sign in ("", "-")
    for whole in ("0", "1", "2", "9", "10", "11", "99", "100", "105", "1000")
    for fraction in ("", ".0", ".00", ".05", ".1", ".25", ".250", ".251", ".9")
]
BOUNDS = st.lists(
    st.builds(Bound, st.sampled_from([-100, -1.25, -1, 0, 0.05, 1, 1.25, 10, 105.1]), st.booleans()), max_size=2
)


@settings(max_examples=150)
@given(BOUNDS, BOUNDS, st.booleans())
def test_plain_numbers_are_admitted_just_within_their_bounds(lows, highs, is_integer):
    def is_valid(text):
        value = json.loads(text)
        above = all(value > low or (value == low and not excluded) for low, excluded in lows)
        below = all(value < high or (value == high and not excluded) for high, excluded in highs)
        return above and below and not (is_integer and value % 1)

    expression = number_between(lows, highs, is_integer=is_integer)
    assert admitted(expression, NUMERALS) == list(filter(is_valid, NUMERALS))
    assert is_valid(expression.example) if expression.example else not any(map(is_valid, NUMERALS))


@pytest.mark.parametrize(
    "text", ["1e0", "10E-1", "0.99999999999999999999", r'"\u00E9\/"', r'"\ud83d\uDE00"', r'{ "\u0061" :1}']
)
def test_every_way_to_write_a_value_counts(text):
    constraint = constraint_of({"enum": [1, "é/", "😀", {"a": 1}]})
    assert constraint.check([text]) == [True] and admitted(constraint.filter, [text])


def test_a_repeated_key_or_a_constant_that_json_lacks_is_no_match():
    assert constraint_of({}).check(['{"a": 1, "a": 1}', "NaN", "[1,]", '\u3000{"a": 1}']) == [False] * 3 + [True]


def test_every_format_that_is_promised_is_checked():
    assert jsonschema.Draft202012Validator.FORMAT_CHECKER.checkers.keys() >= FORMATS


class Leaf(pydantic.BaseModel):
    kind: Literal["leaf"]
    share: Annotated[float, pydantic.Field(gt=0, lt=1)]
    code: Annotated[str, pydantic.Field(pattern=r"^[A-Z]+-\d$", min_length=5, max_length=6)]


class Branch(pydantic.BaseModel):
    kind: Literal["branch"]
    stars: Annotated[int, pydantic.Field(ge=2, le=15)]
    day: datetime.date
    time: datetime.datetime | None
    name: uuid.UUID
    parts: Annotated[
        list[Annotated["Branch | Leaf", pydantic.Field(discriminator="kind")]], pydantic.Field(min_length=1)
    ]


def test_what_a_beam_may_write_is_valid_for_pydantic():
    """Random starts, each completed by its example, as a beam near its length limit would."""
    automaton, chance = Automaton(constraint_of(Branch.model_json_schema()).filter), random.Random(0)

    def examples(state):
        return sorted(each.example for each in automaton.members[state] if each.example is not None)

    for _ in range(25):
        text, state = b"", START
        while not automaton.accepts[state] and len(text) < 400:
            moves = [byte for byte, to in sorted(automaton.moves(state).items()) if byte < 127 and examples(to)]
            text += bytes([chance.choice(moves)]) if chance.random() < 0.15 else examples(state)[0][:1]
            state = automaton.after(state, text[-1:])
        Branch.model_validate_json(text + examples(state)[0])


def shuffled(value, chance):
    if isinstance(value, dict):
        return {key: shuffled(value[key], chance) for key in chance.sample(list(value), len(value))}
    return [shuffled(each, chance) for each in value] if isinstance(value, list) else value


@pytest.mark.parametrize("step", [30, pytest.param(1, marks=pytest.mark.large)])
def test_real_schemas_miss_no_valid_instance_in_any_order(shared_data, step):
    rows = list(map(json.loads, (shared_data / "schemas/sample.jsonl").read_text().strip().split("\n")))[::step]
    chance, valid = random.Random(0), 0
    for row in rows:
        values = [shuffled(each, chance) for each in row["valid"] * 3 + row["invalid"]]
        valid += sum(assert_agrees_with_the_library(row["schema"], values))
    assert valid > 2 * len(rows)


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        (
            '{"type": "text", "properties": {"a": {"maxItems": -1, "pattern": "("}}}',
            "(?=.*a/maxItems)(?=.*a/pattern).*#/type",
        ),
        (
            '{"items": {"$ref": "http://localhost:1/a.json"}, "not": {"$ref": "#/$defs/a"}}',
            "(?=.*another file).*not there",
        ),
        ('{"anyOf": [{"$ref": "#"}]}', "leads back to itself"),
        ('{"$ref": "#/x", "x": {"type": 5}}', "at #/x/type"),
        ('{"$ref": 5, "properties": 5}', "not of type"),
        ("[]", "must be an object"),
        ('{"const": NaN}', "not JSON"),
        ("", "not JSON"),
        ('{"items": ' * 2000 + "{}" + "}" * 2000, "nested too deeply"),
        ('{"const": "' + "a" * 1_000_000 + '"}', "too large"),
    ],
    ids=lambda value: value[:40],
)
def test_a_refusal_names_all_its_causes(schema, message):
    with pytest.raises(UserError, match=message):
        check_constraint(Decoding(json_schema=(schema,)))
