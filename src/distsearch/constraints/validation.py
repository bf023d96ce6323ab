"""A JSON schema as the `jsonschema` library reads it. Nothing is ever fetched."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import jsonschema
import referencing.jsonschema
from jsonschema_specifications import REGISTRY as DRAFTS
from referencing.exceptions import Unresolvable

from distsearch.records import UserError

MAX_SCHEMA_LENGTH = 1_000_000
MAX_CAUSES = 20
# The library checks a format if it finds a package for it. With a fixed list, all machines accept the same outputs.
FORMATS = {"date", "date-time", "time", "duration", "email", "idn-email", "hostname", "idn-hostname", "ipv4", "ipv6"}
FORMATS |= {"uri", "uri-reference", "uri-template", "uuid", "regex", "json-pointer", "relative-json-pointer"}
_IN_PLACE = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else")  # they apply to the same value as their parent
_REF_STANDS_ALONE = tuple(getattr(jsonschema, f"Draft{number}Validator") for number in (3, 4, 6, 7))


class Subschema(NamedTuple):
    content: Any
    draft: Any  # the library's class for it
    resolver: Any

    @property
    def keywords(self) -> dict[str, Any]:
        """Those that its draft applies."""
        if not isinstance(self.content, dict):
            return {}
        if self.content.get("$ref") is not None and self.draft in _REF_STANDS_ALONE:
            return {"$ref": self.content["$ref"]}
        return {key: value for key, value in self.content.items() if key in self.draft.VALIDATORS}

    def inner(self, content: Any) -> "Subschema":
        resolver = self.resolver.in_subresource(_dialect(self.draft).create_resource(content))
        return Subschema(content, _draft_of(content, self.draft), resolver)

    def target(self) -> "Subschema":
        found = self.resolver.lookup(self.content["$ref"])
        return Subschema(found.contents, _draft_of(found.contents, self.draft), found.resolver)


class Schema:
    """Raises UserError, with every cause, if the library could not apply it."""

    def __init__(self, text: str) -> None:
        if len(text) > MAX_SCHEMA_LENGTH:
            raise UserError(f"the JSON schema is too large: it has over {MAX_SCHEMA_LENGTH:,} characters")
        try:
            content = json.loads(text, parse_constant=int)  # which refuses NaN and Infinity
            draft = _draft_of(content, jsonschema.Draft202012Validator)
            if not isinstance(content, dict | bool):
                raise UserError("the JSON schema must be an object")
            causes = list(_faults(content, draft))
            try:
                self.root = Subschema(
                    content, draft, DRAFTS.resolver_with_root(_dialect(draft).create_resource(content))
                )
                causes += _reference_faults(self.root)
            except (AttributeError, TypeError, ValueError):
                causes = causes or ["a $ref or an id is malformed"]
        except ValueError as error:
            raise UserError(f"the JSON schema is not JSON: {error}") from None
        except RecursionError:
            raise UserError("the JSON schema is nested too deeply") from None
        if causes := list(dict.fromkeys(causes)):
            more = f"; and {len(causes) - MAX_CAUSES:,} more" * (len(causes) > MAX_CAUSES)
            raise UserError(f"the JSON schema is not valid: {'; '.join(causes[:MAX_CAUSES])}{more}")
        checker = jsonschema.FormatChecker(())
        checker.checkers = {name: each for name, each in draft.FORMAT_CHECKER.checkers.items() if name in FORMATS}
        self.formats = set(checker.checkers)
        self._validator = draft(content, format_checker=checker, registry=DRAFTS)

    def accepts(self, text: str) -> bool:
        try:
            value = json.loads(text.strip(), parse_constant=int, object_pairs_hook=_without_repeats)
            return bool(self._validator.is_valid(value))
        except (ValueError, ArithmeticError):  # the second for a number past the range of floats
            return False


@lru_cache(maxsize=16)
def schema_of(text: str) -> Schema:
    return Schema(text)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Parsers disagree on which of two equal keys counts, so such a text has no one value to be valid."""
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return found


def _draft_of(content: Any, default: Any) -> Any:
    is_named = isinstance(content, dict) and isinstance(content.get("$schema"), str)
    return jsonschema.validators.validator_for(content, default) if is_named else default


def _dialect(draft: Any) -> Any:
    return referencing.jsonschema.specification_with(draft.ID_OF(draft.META_SCHEMA))


def _faults(content: Any, draft: Any, place: str = "#") -> Iterator[str]:
    checker = draft(draft.META_SCHEMA, format_checker=jsonschema.FormatChecker(["regex"]), registry=DRAFTS)
    for error in checker.iter_errors(content):
        error = jsonschema.exceptions.best_match([error])
        yield f"at {'/'.join([place, *map(str, error.absolute_path)])}, {error.message[:200]}"


def _reference_faults(root: Subschema) -> Iterator[str]:
    waiting, seen, targets, in_place = [root], set(), {id(root.content)}, {}
    while waiting:
        if id((part := waiting.pop()).content) in seen or not isinstance(part.content, dict):
            continue
        seen.add(id(part.content))
        keywords, same_value = part.keywords, list[Any]()
        for pattern in keywords.get("patternProperties", ()):  # draft 4 does not check these
            try:
                re.compile(pattern)
            except re.error:
                yield f"{pattern!r} is not a 'regex'"
        for name in (name for name in _IN_PLACE if name in keywords):
            same_value += keywords[name] if isinstance(keywords[name], list) else [keywords[name]]
        for name in (name for name in ("$ref", "$dynamicRef") if name in keywords):
            try:
                target = part._replace(content={"$ref": keywords[name]}).target()
            except Unresolvable:
                where = "is not there" if keywords[name].startswith("#") else "is another file; copy it into $defs"
                yield f"{name} names {keywords[name]}, which {where}"
                continue
            # The library checks only the places where schemas usually stand, and a $ref may point anywhere.
            if id(target.content) not in targets:
                targets.add(id(target.content))
                yield from _faults(target.content, target.draft, keywords[name])
            same_value.append(target.content)
            waiting.append(target)
        in_place[id(part.content)] = [id(each) for each in same_value]
        inner = _dialect(part.draft).subresources_of(keywords)
        waiting += [part.inner(each) for each in inner if isinstance(each, dict)]
    while leaves := [key for key, others in in_place.items() if in_place.keys().isdisjoint(others)]:
        for key in leaves:
            del in_place[key]
    if in_place:
        yield "a $ref leads back to itself with no array or object in between"
