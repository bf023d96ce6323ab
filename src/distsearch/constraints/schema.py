"""A JSON schema's filter. Passing over a keyword only admits more, so any that is not read here is the checker's."""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import product
from typing import Any

import jsonschema

from distsearch.constraints.characters import ANY, in_json
from distsearch.constraints.expressions import NOTHING, Expression, both, either, odd, repeated, text
from distsearch.constraints.json_numbers import Bound, number_between
from distsearch.constraints.json_values import (
    ANY_CHARACTERS,
    Form,
    Members,
    Value,
    array,
    find_examples,
    other_string,
    quoted,
    string,
)
from distsearch.constraints.patterns import MAX_COUNT, PatternFilter
from distsearch.constraints.validation import Schema, Subschema

MAX_ALTERNATIVES = 256  # of one value
MAX_VALUES = 20_000

_TYPES = {"null", "boolean", "integer", "number", "string", "array", "object"}
_LEAP_YEAR = "(?:[0-9]{2}(?:0[48]|[2468][048]|[13579][26])|(?:0[48]|[2468][048]|[13579][26])00)"
_YEAR = "(?:[1-9][0-9]{3}|0[1-9][0-9]{2}|00[1-9][0-9]|000[1-9])"
_DAY = "(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)"
_DATE = f"(?:{_YEAR}-{_DAY}|{_LEAP_YEAR}-02-29)"
_MINUTE = "(?:[01][0-9]|2[0-3]):[0-5][0-9]"
_TIME = rf"{_MINUTE}:[0-5][0-9](?:\.[0-9]+)?(?:[Zz]|[+-]{_MINUTE})"
_BYTE = "(?:25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])"
# A pattern that every string of the format holds.
_FORMATS = {"date": rf"^{_DATE}\Z", "time": f"^{_TIME}$", "date-time": f"^{_DATE}[Tt]{_TIME}$", "email": "@"}
# The usual strings of formats that have others too.
_USUAL = {
    "uuid": r"^[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}\Z",
    "ipv4": rf"^{_BYTE}(?:\.{_BYTE}){{3}}\Z",
    "uri": r"^[a-z][a-z0-9+.-]*:(?:[A-Za-z0-9/._~?=&:@+,;!$'()*#-]|%[0-9A-Fa-f]{2})+\Z",
}

Parts = Sequence[Subschema]  # all of which a value must satisfy


def schema_filter(schema: Schema) -> Expression:
    builder = _Builder(schema)
    root = builder.value([schema.root])
    while builder.unbuilt:
        value, alternatives = builder.unbuilt.pop()
        value.forms = [form for parts in alternatives for form in builder.forms(parts)]
    find_examples([value for _, value in builder.values.values()])
    return root


class _Builder:
    def __init__(self, schema: Schema) -> None:
        self.values: dict[frozenset[int], tuple[Parts, Value]] = {}  # by the ids of its parts, which it keeps alive
        self.unbuilt: list[tuple[Value, list[Parts]]] = []
        self._schema = schema

    def value(self, parts: Parts) -> Expression:
        # Draft 3 means other things by its keywords.
        parts = [part for part in parts if part.content is False or part.keywords]
        parts = [
            part for part in parts if part.draft is not jsonschema.Draft3Validator and len(self.values) < MAX_VALUES
        ]
        key = frozenset(id(part.content) for part in parts)
        if key not in self.values:
            if not (alternatives := _all_of([_alternatives(part) for part in parts])):
                return NOTHING
            self.values[key] = parts, Value()
            self.unbuilt.append((self.values[key][1], alternatives))
        return self.values[key][1]

    def forms(self, parts: Parts) -> Iterator[Form]:
        types = set(_TYPES)
        for named in _given(parts, "type"):
            named = [named] if isinstance(named, str) else named
            types &= {*named, *["integer"] * ("number" in named)}
        if listed := [*([each] for each in _given(parts, "const")), *_given(parts, "enum")]:
            yield from (self._constant(each) for each in listed[0] if _type_of(each) in types)
            return
        if "null" in types:
            yield Form(text(b"null"))
        if "boolean" in types:
            yield Form(either([text(b"true"), text(b"false")]))
        if "integer" in types:
            bounds = _bounds(parts, "minimum", "exclusiveMinimum"), _bounds(parts, "maximum", "exclusiveMaximum")
            yield Form(number_between(*bounds, is_integer="number" not in types))
        if "string" in types:
            yield Form(quoted(reduce(both, list(self._string_rules(parts)) or [ANY_CHARACTERS])))
        if "array" in types:
            yield self._array(parts)
        if "object" in types:
            yield self._object(parts)

    def _constant(self, value: Any) -> Form:
        if isinstance(value, str):
            return Form(string(value))
        if value is None or isinstance(value, bool):
            return Form(text({None: b"null", True: b"true", False: b"false"}[value]))
        if isinstance(value, list):
            items = [self._constant(each).expression for each in value]
            return Form(array(items, NOTHING, len(items), len(items)))
        if isinstance(value, dict):
            named = {name: (string(name), self._constant(each).expression) for name, each in value.items()}
            return Form(Members(named, (), list(named)).expression)
        return Form(number_between([Bound(value)], [Bound(value)], is_integer=False))

    def _string_rules(self, parts: Parts) -> Iterator[Expression]:
        yield from map(_holding, _given(parts, "pattern"))
        for name in self._schema.formats.intersection(_given(parts, "format")):
            if name in _FORMATS:
                yield _holding(_FORMATS[name])
            elif name in _USUAL:
                yield either([_holding(_USUAL[name]), odd(repeated(in_json(ANY), 1))])
        if (counts := _counts(parts, "minLength", "maxLength")) != (0, None):
            yield repeated(in_json(ANY), *counts)

    def _array(self, parts: Parts) -> Form:
        rules = []  # of each part: the schemas of the first items, and of all later ones
        for part in parts:
            first, later = part.keywords.get("prefixItems", []), part.keywords.get("items", True)
            if isinstance(later, list):
                first, later = later, part.keywords.get("additionalItems", True)
            rules.append([_inner(part, each) for each in (*first, later)])
        places = range(max(map(len, rules), default=1))
        *first, later = (self.value([each[min(place, len(each) - 1)] for each in rules]) for place in places)
        least, most = _counts(parts, "minItems", "maxItems")
        return _form(array(first, later, least, most), [*first, later][:least])

    def _object(self, parts: Parts) -> Form:
        required = list(dict.fromkeys(name for names in _given(parts, "required") for name in names))
        names = dict.fromkeys([*(name for listed in _given(parts, "properties") for name in listed), *required])
        plain = [part for part in parts if not part.keywords.get("patternProperties")]

        def further(part: Subschema) -> Subschema:
            return _inner(part, part.keywords.get("additionalProperties", True))

        named = {}
        for name in names:
            own = [(part, part.keywords.get("properties", {})) for part in parts]
            rules = [_inner(part, listed[name]) for part, listed in own if name in listed]
            rules += [further(part) for part in plain if name not in part.keywords.get("properties", ())]
            named[name] = string(name), self.value(rules)
        common, others = list(map(further, plain)), other_string(names)
        keyed = [(others, common)]
        if part := next((part for part in parts if part.keywords.get("patternProperties")), None):
            keyed = [(others, [*common, further(part)])]
            for pattern, rule in part.keywords["patternProperties"].items():
                keyed.append((both(others, quoted(_holding(pattern))), [*common, _inner(part, rule)]))
        members = Members(named, [(key, self.value(rules)) for key, rules in keyed], required)
        return _form(members.expression, [named[name][1] for name in required])


def _alternatives(part: Subschema) -> list[Parts]:
    """The ways to satisfy it, with its references followed. `oneOf` counts as `anyOf`."""
    if part.content is False:
        return []
    if part.draft is jsonschema.Draft3Validator:
        return [[]]
    keywords = part.keywords
    factors: list[list[Parts]] = [[[part]], *([_alternatives(part.target())] if "$ref" in keywords else [])]
    factors += [_alternatives(_inner(part, each)) for each in keywords.get("allOf", ())]
    for options in _given([part], "anyOf") + _given([part], "oneOf"):
        factors.append([parts for each in options for parts in _alternatives(_inner(part, each))])
    return _all_of(factors)


def _all_of(factors: list[list[Parts]]) -> list[Parts]:
    found: list[Parts] = [[]]
    for factor in factors:
        if len(found) * len(factor) <= MAX_ALTERNATIVES:
            found = [[*one, *other] for one, other in product(found, factor)]
    return found


def _inner(part: Subschema, content: Any) -> Subschema:
    return part.inner(content) if isinstance(content, dict) else part._replace(content=content)


def _given(parts: Parts, keyword: str) -> list[Any]:
    return [keywords[keyword] for part in parts if keyword in (keywords := part.keywords)]


def _form(expression: Expression, needs: Sequence[Expression]) -> Form:
    return Form(expression, [each for each in needs if isinstance(each, Value)])


def _holding(pattern: str) -> Expression:
    return PatternFilter(pattern, search=True, write=in_json).expression


def _counts(parts: Parts, least: str, most: str) -> tuple[int, int | None]:
    mosts = [int(count) for count in _given(parts, most) if count <= MAX_COUNT]
    return int(max(_given(parts, least), default=0)), min(mosts, default=None)


def _bounds(parts: Parts, included: str, excluded: str) -> list[Bound]:
    bounds = [Bound(value, True) for value in _given(parts, excluded)]
    # In draft 4, the second keyword is a switch for the first.
    switched = [(part, part.content.get(excluded) is True) for part in parts if included in part.keywords]
    return bounds + [Bound(part.content[included], is_excluded) for part, is_excluded in switched]


def _type_of(value: Any) -> str:
    if type(value) in (int, float):
        return "integer" if value % 1 == 0 else "number"
    return {type(None): "null", bool: "boolean", str: "string", list: "array", dict: "object"}[type(value)]
