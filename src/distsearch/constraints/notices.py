"""What a user should know of a constraint before the search: where it allows less than it seems to."""

from collections.abc import Callable, Iterable

from distsearch.constraints.constraint import Choices, shared_constraint
from distsearch.constraints.spelling import NEVER, Spelling
from distsearch.records import Decoding, Task
from distsearch.records.fields import SOURCE, names_in

NAMED_LINES = 10


def constraint_notices(decoding: Decoding, spelling: Spelling, max_length: int) -> list[str]:
    """Of a constraint that all lines share."""
    if names_in("", decoding.pattern) or (constraint := shared_constraint(decoding)) is None:
        return []
    room = max_length - (not decoding.open_ended)
    if isinstance(constraint, Choices):
        return [
            f"{problem} {len(texts):,} of the choices, such as {texts[0]!r}"
            for problem, texts in _problems(constraint.choices, spelling, room).items()
        ]
    # A shortest match stands for all. Another may be possible, so it is only a hint.
    example = constraint.filter.example
    return [
        f"{problem} even a shortest match, {texts[0][:60]!r}, so probably every list will be empty"
        for problem, texts in _problems([example.decode()] if example else [], spelling, room).items()
    ]


def line_notices(
    decoding: Decoding, tasks: Iterable[Task], spelling: Callable[[str], Spelling], longest: int
) -> list[str]:
    """Of what lines bring to a constraint: their choices, their terms, or the values in a pattern."""
    lines: dict[str, dict[int, str]] = {}
    in_pattern, room = names_in("", decoding.pattern), longest - (not decoding.open_ended)
    lacking: set[str] = set()
    for task in tasks:
        lacking |= names_in("", decoding.pattern or decoding.event) - {SOURCE, *task.fields}
        texts = [*(task.choices or ()), *(task.terms or ())]
        for name in in_pattern & task.fields.keys():
            texts += [value] if isinstance(value := task.fields[name], str) else value
        if texts:
            for problem, (first, *_) in _problems(texts, spelling(task.source), room).items():
                lines.setdefault(problem, {})[task.line] = first
    return [
        f"{problem} a text in the constraint of {len(found):,} line(s), such as {next(iter(found.values()))[:60]!r}, "
        f"so no output holds it: {', '.join(map(str, list(found)[:NAMED_LINES]))}{', ...' * (len(found) > NAMED_LINES)}"
        for problem, found in lines.items()
    ] + [f"the pattern holds {{{name}}} as plain text, since no field has that name" for name in sorted(lacking)]


def _problems(texts: Iterable[str], spelling: Spelling, room: int) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    fewest = spelling.later_trie.fewest_tokens
    for text in sorted(set(map(str.strip, texts)) - {""}):
        data = text.encode(errors="surrogatepass")
        if not spelling.can_write(data):
            found.setdefault("this model's vocabulary cannot write", []).append(text)
        elif len(data) > room and room < min(fewest(data, {}), fewest(b" " + data, {})) < NEVER:
            found.setdefault("max_length is too short for", []).append(text)
    return found
