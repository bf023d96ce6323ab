"""A JSON schema as a regular expression. Every keyword is either honoured or refused.

The translators of the usual libraries pass over keywords that they lack, which would let invalid outputs be proven.
"""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from distsearch.constraints.syntax import NOTHING, any_of, escaped, repeated
from distsearch.records import UserError

FREE_DEPTH = 2  # of the arrays and objects within a value that the schema leaves open
MAX_DEPTH = 32
MAX_PART_LENGTH = 1_000_000

_SPACE = r"[ \t\n\r]*"
_COMMA = f"{_SPACE},{_SPACE}"
_HEX = "[0-9a-fA-F]"
_CHARACTER = any_of(
    [
        r'[^"\\\x00-\x1f]',
        r'\\["\\/bfnrt]',
        rf"\\u(?:[0-9a-cA-CefEF]{_HEX}|[dD][0-7]){_HEX}{_HEX}",
        rf"\\u[dD][89abAB]{_HEX}{_HEX}\\u[dD][c-fC-F]{_HEX}{_HEX}",  # a surrogate pair is one character
    ]
)
_INTEGER = "-?(?:0|[1-9][0-9]*)"
_SCALARS = {
    "null": "null",
    "boolean": "(?:true|false)",
    "integer": _INTEGER,
    "number": rf"{_INTEGER}(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?",
}
_TYPES = (*_SCALARS, "string", "array", "object")
_NOTES = {"$schema", "$comment", "$defs", "definitions", "title", "description", "default", "examples"}
_NOTES |= {"deprecated", "readOnly", "writeOnly"}
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems")
_KEYWORDS = {"type", "enum", "const", "items", "properties", "required", "additionalProperties", *_COUNTS}


class SchemaRegex(NamedTuple):
    regex: str
    narrowings: list[str]  # ways in which it matches less than the schema allows


def schema_regex(text: str) -> SchemaRegex:
    try:
        root = json.loads(text, parse_constant=int)  # which refuses NaN and Infinity
        translator = _Translator(root)
        return SchemaRegex(translator.value(root, ("#",)), sorted(translator.narrowings))
    except (ValueError, RecursionError) as error:
        raise UserError(f"the JSON schema is not JSON: {error}") from error


class _Translator:
    """A `path` holds the keys that lead to a schema, for messages."""

    def __init__(self, root: Any) -> None:
        self.narrowings: set[str] = set()
        self._root = root

    def value(self, schema: Any, path: tuple[str, ...], free_depth: int = FREE_DEPTH) -> str:
        if schema is False:
            return NOTHING
        schema = {} if schema is True else schema
        _require(isinstance(schema, dict), path, "a schema must be an object")
        _require(len(path) <= MAX_DEPTH, path[:4], "it refers to itself, or is nested too deeply")
        keywords = schema.keys() - _NOTES - ({"$id"} if schema is self._root else set())
        if keywords == {"$ref"}:
            return self.value(self._target(schema["$ref"], path), (*path, "$ref"))
        if keywords == {"anyOf"}:
            _require(isinstance(schema["anyOf"], list), path, "anyOf must be a list")
            found = any_of(self.value(each, (*path, "anyOf")) for each in schema["anyOf"])
        elif unknown := sorted(keywords - _KEYWORDS):
            where = " beside other keywords" if unknown[0] in ("$ref", "anyOf") else ""
            raise _refusal(path, f"{unknown[0]} is not supported{where}")
        elif listing := sorted(keywords & {"enum", "const"}):
            _require(keywords <= {listing[0], "type"}, path, f"{listing[0]} is supported only beside type")
            values = [schema["const"]] if listing[0] == "const" else schema["enum"]
            _require(isinstance(values, list), path, "enum must be a list")
            types = set(_types(schema, path))
            found = any_of(self._literal(each) for each in values if types & _types_of(each))
        else:
            found = any_of(self._typed(schema, path, free_depth))
        _require(len(found) <= MAX_PART_LENGTH, path, "it is too large")
        return found

    def _typed(self, schema: dict[str, Any], path: tuple[str, ...], free_depth: int) -> Iterator[str]:
        for key in _COUNTS:
            _require(type(count := schema.get(key, 0)) is int and count >= 0, path, f"{key} must be a count")
        types = _types(schema, path)
        # Parts that no type uses are translated too, so that their keywords are checked.
        array, mapping = self._array(schema, path, free_depth, types), self._object(schema, path, free_depth, types)
        text = f'"{repeated(_CHARACTER, schema.get("minLength", 0), schema.get("maxLength"))}"'
        by_type = _SCALARS | {"string": text, "array": array, "object": mapping}
        return (by_type[name] for name in types if by_type[name])

    def _array(self, schema: dict[str, Any], path: tuple[str, ...], free_depth: int, types: list[str]) -> str:
        if "items" in schema:
            item = self.value(schema["items"], (*path, "items"))
        elif "array" not in types or not (item := self._free(path, free_depth)):
            return ""
        return rf"\[{_SPACE}{_listed(item, schema.get('minItems', 0), schema.get('maxItems'))}{_SPACE}\]"

    def _object(self, schema: dict[str, Any], path: tuple[str, ...], free_depth: int, types: list[str]) -> str:
        properties, required = schema.get("properties", {}), schema.get("required", [])
        _require(isinstance(properties, dict), path, "properties must be an object")
        _require(isinstance(required, list), path, "required must be a list")
        _require(all(name in list(properties) for name in required), path, "it requires a name that properties lacks")
        others = schema.get("additionalProperties")
        if properties or others is False:
            _require(others in (None, False), path, "beside properties, additionalProperties can only be false")
            if others is None:
                self.narrowings.add("an object has no properties but those named")
            values = {name: self.value(each, (*path, name)) for name, each in properties.items()}
            return self._members(values, required)
        if others is not None:
            value = self.value(others, (*path, "additionalProperties"))
        elif "object" not in types or not (value := self._free(path, free_depth)):
            return ""
        member = f'"{_CHARACTER}*"{_SPACE}:{_SPACE}{value}'
        return rf"\{{{_SPACE}{_listed(member, 0, None)}{_SPACE}\}}"

    def _members(self, values: dict[str, str], required: list[str]) -> str:
        if len(values) > 1:
            self.narrowings.add("properties stand in the schema's order")
        # `some` matches the members so far if there are any, and `none` says whether there may be none.
        some, none = "", True
        for name, value in values.items():
            member = f"{self._literal(name)}{_SPACE}:{_SPACE}{value}"
            longer = f"{some}(?:{_COMMA}{member}){'' if name in required else '?'}"
            some = any_of([longer] * bool(some) + [member] * none)
            none &= name not in required
        return rf"\{{{_SPACE}{any_of([some] * bool(some) + [''] * none)}{_SPACE}\}}"

    def _free(self, path: tuple[str, ...], free_depth: int) -> str:
        """Any value within an array or object, or "" if it is too deep for one."""
        self.narrowings.add(f"values that the schema leaves open nest at most {FREE_DEPTH} deep")
        return self.value(True, path, free_depth - 1) if free_depth else ""

    def _literal(self, value: Any) -> str:
        if isinstance(value, dict):
            return self._members({name: self._literal(each) for name, each in value.items()}, list(value))
        if isinstance(value, list):
            return rf"\[{_SPACE}{_COMMA.join(map(self._literal, value))}{_SPACE}\]"
        return any_of({escaped(json.dumps(value, ensure_ascii=plain)): None for plain in (False, True)})

    def _target(self, reference: Any, path: tuple[str, ...]) -> Any:
        _require(isinstance(reference, str) and reference[:1] == "#", path, "$ref must point into the same file")
        _require(reference[1:2] in ("", "/"), path, f"$ref names {reference}, which is no path")
        target = self._root
        for key in (key.replace("~1", "/").replace("~0", "~") for key in reference.split("/")[1:]):
            _require(isinstance(target, dict) and key in target, path, f"$ref names {reference}, which is not there")
            target = target[key]
        return target


def _listed(item: str, least: int, most: int | None) -> str:
    if most == 0:
        return NOTHING if least else ""
    more = repeated(_COMMA + item, max(least - 1, 0), most and most - 1)
    return f"(?:{item}{more}){'' if least else '?'}"


def _types(schema: dict[str, Any], path: tuple[str, ...]) -> list[str]:
    types = schema.get("type", list(_TYPES))
    types = types if isinstance(types, list) else [types]
    _require(all(name in _TYPES for name in types), path, f"type must be among {', '.join(_TYPES)}")
    return list(types)


def _types_of(value: Any) -> set[str]:
    if type(value) in (int, float):
        return {"number", "integer"} if value % 1 == 0 else {"number"}
    return {{type(None): "null", bool: "boolean", str: "string", list: "array", dict: "object"}[type(value)]}


def _require(holds: bool, path: tuple[str, ...], problem: str) -> None:
    if not holds:
        raise _refusal(path, problem)


def _refusal(path: tuple[str, ...], problem: str) -> UserError:
    return UserError(f"the JSON schema, at {'/'.join(path)}: {problem}")
