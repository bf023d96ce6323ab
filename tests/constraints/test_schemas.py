"""The automaton of a JSON schema against the `jsonschema` library."""

import itertools
import json
import random

import jsonschema
import pytest

from distsearch.constraints.automaton import DEAD, check_constraint
from distsearch.constraints.schema import schema_regex
from distsearch.records import Decoding, UserError
from tests.constraints.test_patterns import automaton_of

SCALARS = [None, True, 0, -12, 1.5, 1e-7, "", "é", 'a"\n', "😀x", "abcd"]
VALUES = [
    *SCALARS,
    *(list(each) for count in range(4) for each in itertools.product([1, "é", [], {}], repeat=count)),
    *(
        dict(zip(names, each, strict=True))
        for count in range(4)
        for names in itertools.combinations("abc", count)
        for each in itertools.product([1, "é", None, [1]], repeat=count)
    ),
]
CLOSED = {"type": "object", "additionalProperties": False}
SCHEMAS = [
    {},
    False,
    {"type": ["integer", "null"], "title": "a note"},
    {"type": "number"},
    {"type": "string", "minLength": 1, "maxLength": 2},
    {"minLength": 3, "maxLength": 2, "minItems": 2, "maxItems": 1},
    {"enum": ["é", 0, [1, "é"], {"a": None}, True], "type": ["string", "array", "object", "boolean"]},
    {"const": 'a"\n'},
    {"type": "array", "items": {"anyOf": [{"type": "integer"}, {"const": []}]}, "minItems": 1, "maxItems": 2},
    {"type": "array", "maxItems": 0},
    {"type": "object", "additionalProperties": {"type": "string"}},
    CLOSED | {"properties": {"a": {"type": "integer"}, "b": True, "c": {"type": "null"}}},
    CLOSED | {"properties": {name: {"$ref": "#/$defs/x"} for name in "abc"}, "required": ["b"], "$defs": {"x": {}}},
    CLOSED,
]


@pytest.mark.parametrize("schema", SCHEMAS, ids=str)
def test_the_matches_are_the_valid_values(schema):
    automaton = automaton_of(json_schema=tuple(json.dumps(schema, indent=1).split("\n")))
    validator = jsonschema.Draft202012Validator(schema)
    for form in ({"indent": 2}, {"separators": ",:", "ensure_ascii": False}):
        found = [value for value in VALUES if automaton.matches(json.dumps(value, **form))]
        assert found == [value for value in VALUES if validator.is_valid(value)]

    chance, texts = random.Random(0), []
    for _ in range(150):  # random walks through the automaton give texts that no library would write
        text, states = b"", automaton.start
        while len(text) < 60 and (moves := (automaton.next[list(states)] != DEAD).any(0).nonzero()[0].tolist()):
            text += bytes(
                [chance.choice([byte for byte in moves if byte in b'"]}' and chance.random() < 0.4] or moves)]
            )
            states = automaton.after(states, text[-1:])
            texts += [text.decode().strip()] if automaton.accepts[list(states)].any() else []
    assert bool(texts) == (schema is not False)
    assert all(validator.is_valid(json.loads(text)) for text in texts)


def test_it_tells_where_it_matches_less_than_the_schema():
    assert schema_regex(json.dumps(CLOSED | {"properties": {"a": {"type": "null"}}})).narrowings == []
    assert len(schema_regex('{"properties": {"a": {}, "b": {}}}').narrowings) == 3


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ('{"type": "integer", "minimum": 3}', "at #: minimum is not supported"),
        ('{"type": "null", "properties": {"a": {"items": {"format": "date"}}}}', "at #/a/items: format is not"),
        ('{"oneOf": []}', "oneOf is not supported"),
        ('{"anyOf": [], "type": "null"}', "beside other keywords"),
        ('{"enum": ["a"], "maxLength": 0}', "only beside type"),
        ('{"items": {"$ref": "#"}}', "refers to itself"),
        ('{"$ref": "other.json"}', "same file"),
        ('{"$ref": "#/$defs/a"}', "not there"),
        ('{"required": ["a"]}', "properties lacks"),
        ('{"properties": {"a": {}}, "additionalProperties": true}', "can only be false"),
        ('{"type": "text"}', "type must be"),
        ('{"maxItems": -1}', "must be a count"),
        ('{"type": "string", "maxLength": 1000000}', "too large"),
        ("[]", "must be an object"),
        ('{"const": NaN}', "not JSON"),
        ("", "not JSON"),
    ],
)
def test_what_is_not_honoured_is_refused(schema, message):
    with pytest.raises(UserError, match=message):
        check_constraint(Decoding(json_schema=(schema,)))
