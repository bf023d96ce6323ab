"""Every constraint as one regular expression."""

import re
from collections.abc import Iterable, Sequence

from distsearch.constraints.schema import schema_regex
from distsearch.constraints.syntax import any_of, escaped
from distsearch.records import Decoding, Unsearchable, UserError
from distsearch.records.settings import REFERENCE_FIELD

MAX_PATTERN_LENGTH = 1_000_000

# An escape, a class, a counted repeat or one character.
_ITEM = re.compile(r"\\[pPx]\{[^}]*\}|\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\{\d*,?\d*\}|.", re.DOTALL)
_STARTS, _ENDS = ("^", r"\A"), ("$", r"\z", r"\Z")
_SET_OPERATION = re.compile(r"\[|&&|--|~~")


def regex_of(decoding: Decoding, reference_texts: Sequence[str] = ()) -> str | None:
    """What a line's outputs must match, but for the white space around them. None if there is no constraint."""
    if decoding.choices is not None:
        if not any(choice.strip() for choice in decoding.choices):
            raise UserError("choices is empty: give one text a line")
        found = _texts(choice for choice in decoding.choices if choice.strip())
    elif decoding.json_schema is not None:
        found = schema_regex("\n".join(decoding.json_schema)).regex
    elif decoding.pattern is None:
        return None
    elif decoding.needs_references and not reference_texts:
        raise Unsearchable(f"the pattern holds {REFERENCE_FIELD}, and this line has no reference")
    else:
        found = _checked(decoding.pattern.replace(REFERENCE_FIELD, _texts(reference_texts)))
    if len(found) > MAX_PATTERN_LENGTH:
        raise UserError(f"the constraint is too large: as a pattern it has over {MAX_PATTERN_LENGTH:,} characters")
    return found


def _texts(texts: Iterable[str]) -> str:
    return any_of(escaped(text) for text in sorted({text.strip() for text in texts}))


def _checked(pattern: str) -> str:
    """Without outer anchors. It refuses what regex libraries read differently, so that a match means one thing."""
    import regex

    try:
        # Counts are left out, since this library spells each repeat out and would take long over a large one.
        regex.compile(re.sub(r"(?<![\\pPx])\{\d+(,\d*)?\}", "{1}", pattern), cache_pattern=False)
    except (regex.error, RecursionError, OverflowError) as error:
        raise UserError(f"the pattern is no regular expression: {getattr(error, 'msg', error)}") from error
    items = _ITEM.findall(pattern)
    items = items[items[0] in _STARTS : len(items) - (items[-1] in _ENDS)]
    for before, item in zip(["", *items], items, strict=False):
        if item in _STARTS + _ENDS:
            raise UserError(f"a pattern always matches a whole output: leave out its {item}")
        if item.startswith("[") and (found := _SET_OPERATION.search(re.sub(r"\\.", "x", item[1:]))):
            raise UserError(f"the pattern has {found[0]} inside {item}: put a backslash before it")
        if item == "+" and before.startswith(("*", "+", "?", "{")):
            raise UserError(f"the pattern's possessive repeat {before}+ is not supported: leave out the +")
    return "".join(items)
