"""A chat's examples and options, from the forms in which users write them."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from distsearch.records.errors import UserError

ROLES = ("user", "assistant")


def example_turns(examples: Any) -> tuple[tuple[str, str], ...]:
    """Each example has the keys `user` and `assistant`, or is a pair in that order."""
    turns = []
    for number, example in enumerate(examples if isinstance(examples, list | tuple) else [None], 1):
        if isinstance(example, Mapping) and example.keys() == set(ROLES):
            example = [example[role] for role in ROLES]
        if not (isinstance(example, list | tuple) and [type(text) for text in example] == [str, str]):
            raise UserError(f"examples is a list, and its entry {number} must be {{user: TEXT, assistant: TEXT}}")
        turns.append((example[0], example[1]))
    return tuple(turns)


def template_variables(options: Any) -> dict[str, Any]:
    """Flags and job files give only text, and to a template the text "false" is true."""
    try:
        return {str(name): _typed(value) for name, value in json.loads(json.dumps(options, allow_nan=False)).items()}
    except (AttributeError, TypeError, ValueError):
        raise UserError("chat_option must map names to values that JSON can hold") from None


def _typed(value: Any) -> Any:
    if isinstance(value, str):
        with suppress(ValueError):
            parsed = json.loads(value.lower() if value.lower() in ("true", "false") else value, parse_constant=str)
            return value if isinstance(parsed, str) else parsed
    return value
