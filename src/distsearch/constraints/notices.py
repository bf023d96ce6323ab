"""What a user should know of a constraint before the search: where it allows less than it seems to."""

from distsearch.constraints.guide import Guide
from distsearch.constraints.patterns import regex_of
from distsearch.constraints.schema import schema_regex
from distsearch.constraints.spelling import Spelling
from distsearch.records import Decoding


def constraint_notices(decoding: Decoding, spelling: Spelling) -> list[str]:
    if decoding.needs_references or (regex := regex_of(decoding)) is None:
        return []
    if not Guide(regex, spelling, open_ended=decoding.open_ended).can_match:
        return ["no text that this model's vocabulary can write matches the constraint, so every list will be empty"]
    if decoding.json_schema is not None and (narrowings := schema_regex("\n".join(decoding.json_schema)).narrowings):
        return [f"only JSON of a fixed form matches the schema: {'; '.join(narrowings)}"]
    if decoding.choices is None:
        return []
    texts = {text for token, text in spelling.later.items() if token not in spelling.stop_ids}
    texts |= {text.strip() for text in texts}
    if lacking := [choice for choice in decoding.choices if not _can_write(choice.strip().encode(), texts)]:
        return [f"this model's vocabulary cannot write {len(lacking):,} of the choices, such as {lacking[0]!r}"]
    return []


def _can_write(text: bytes, pieces: set[bytes]) -> bool:
    ends = [0]
    for end in range(1, len(text) + 1):
        if any(text[start:end] in pieces for start in reversed(ends)):
            ends.append(end)
    return ends[-1] == len(text)
