"""Each line's judge."""

from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

from distsearch.constraints.automaton import MAX_STATES
from distsearch.constraints.searching import FEW_NAMED, named_texts
from distsearch.records import Decoding, Task, Unsearchable, UserError
from distsearch.records.event_function import EventFunction
from distsearch.records.fields import REFERENCE, filled_pattern, names_in
from distsearch.records.saved_walk import Tokens
from distsearch.search.judges.base import Judge
from distsearch.search.judges.function import FunctionJudge
from distsearch.search.judges.near import NearJudge
from distsearch.search.judges.pattern import PatternJudge, PatternReader
from distsearch.search.judges.texts import TokenTexts
from distsearch.search.protocol import Codec

REMEMBERED_PATTERNS = 8


class Judges:
    def __init__(self, decoding: Decoding) -> None:
        self._decoding = decoding
        self._texts: TokenTexts | None = None
        self._readers = lru_cache(REMEMBERED_PATTERNS)(PatternReader)

    def of_line(self, task: Task, codec: Codec, longest: int) -> Judge:
        """Raises Unsearchable."""
        decoding = self._decoding
        if decoding.event is not None:
            return self._of_pattern(filled_pattern(decoding.event, task.source, task.fields), task, codec, longest)
        if decoding.event_near is not None:
            if not (references := [text for text in task.fields.get(REFERENCE, ()) if text.strip()]):
                raise Unsearchable("the event is about a reference, and this line has none")
            outputs = [codec.encode_output(task.source, text) for text in references]
            return NearJudge(codec, longest, outputs, decoding.event_near)
        assert isinstance(decoding.event_function, EventFunction)
        return FunctionJudge(codec, longest, decoding.event_function)

    def _of_pattern(self, pattern: str, task: Task, codec: Codec, longest: int) -> Judge:
        self._texts = self._texts or TokenTexts(codec, codec.spelling(task.source))
        try:
            # States pile up from line to line, so new lines start afresh well before the limit.
            if len(self._readers(pattern, self._texts).automaton.members) > MAX_STATES // 4:
                self._readers.cache_clear()
            texts = named_texts(pattern) or _values(self._decoding.event, task)[:FEW_NAMED]
            return PatternJudge(codec, longest, self._readers(pattern, self._texts), _usual(texts, task, codec))
        except UserError as error:
            raise Unsearchable(str(error)) from error


def _values(event: str | None, task: Task) -> list[str]:
    """Of the fields in a pattern with many matches, such as (?i){reference}."""
    values = (task.fields.get(name, ()) for name in sorted(names_in("", event)))
    return [text.strip() for value in values for text in ([value] if isinstance(value, str) else value)]


def _usual(texts: list[str], task: Task, codec: Codec) -> Iterator[Tokens]:
    for text in texts:
        with suppress(Unsearchable, LookupError, ValueError):  # a user's tokenizer may refuse a word
            yield codec.encode_output(task.source, text)
