"""Fields: named values of each line, which stand for {NAME} in a prompt, pattern or event. Other braces stay."""

import re
from collections.abc import Callable, Collection, Mapping

from distsearch.records.errors import Unsearchable, UserError

SOURCE, REFERENCE = "source", "reference"  # the two that are built in

FieldValue = str | tuple[str, ...]
Fields = Mapping[str, FieldValue]

_NAME = r"[^\W\d]\w*"
_IN_PROMPT = re.compile(rf"\{{({_NAME})\}}")
_IN_PATTERN = re.compile(rf"(?s)\\[pPN]\{{[^}}]*\}}|\\.|\{{({_NAME})\}}")  # escapes are passed over


def names_in(prompt: str, pattern: str | None) -> set[str]:
    """All that would be fields, if they were given."""
    return {*_IN_PROMPT.findall(prompt), *_IN_PATTERN.findall(pattern or "")} - {""}


def require_names_used(given: Collection[str], used: Collection[str]) -> None:
    """A field that nothing uses would seem to have changed the results."""
    for name in given:
        if name in (SOURCE, REFERENCE):
            raise UserError(f"the field {name} is built in; give yours another name")
        if not isinstance(name, str) or not re.fullmatch(_NAME, name):
            raise UserError(f"{name!r} cannot name a field; use letters, digits and _, and start with a letter")
        if name not in used:
            raise UserError(f"no prompt, pattern or event holds {{{name}}}; add it, or leave out that field")


def filled_prompt(prompt: str, source: str, fields: Fields) -> str:
    """The source follows a prompt that has no place for it. A list has one item a line."""
    prompt = prompt if f"{{{SOURCE}}}" in prompt else f"{prompt}{{{SOURCE}}}"
    return _filled(_IN_PROMPT, prompt, {**fields, SOURCE: source}, "prompt", "\n".join)


def varying_text(prompt: str, source: str, fields: Fields) -> str:
    """The filled prompt without its own words, which all lines have."""
    names = (name for name in _IN_PROMPT.findall(prompt) if name == SOURCE or fields.get(name))
    return filled_prompt("".join(f"{{{name}}}" for name in names), source, fields)


def source_offset(prompt: str, fields: Fields) -> int:
    return len(filled_prompt(prompt.partition(f"{{{SOURCE}}}")[0], "", fields))


def filled_pattern(pattern: str, source: str, fields: Fields) -> str:
    """Each value is plain text, without its outer white space. A list gives alternatives."""

    def group(texts: tuple[str, ...]) -> str:
        return f"(?:{'|'.join(map(re.escape, sorted({text.strip() for text in texts})))})"

    return _filled(_IN_PATTERN, pattern, {**fields, SOURCE: source}, "pattern", group)


def _filled(
    places: re.Pattern[str], template: str, fields: Fields, what: str, written: Callable[[tuple[str, ...]], str]
) -> str:
    """In one pass, so that braces within a value stay text."""

    def value(found: re.Match[str]) -> str:
        if (given := fields.get(found[1])) is None:
            return found[0]
        if given == () and (what == "pattern" or found[1] == REFERENCE):
            raise Unsearchable(f"the {what} holds {found[0]}, and this line has no {found[1]}")
        return written((given,) if isinstance(given, str) else given)

    return places.sub(value, template)
