"""Which token sequences are outputs of one search, decided from their decoded text and never by our automaton."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import regex

from distsearch.audit.plain import Ids
from distsearch.models.text.codec import TextCodec
from distsearch.models.text.ensemble_codec import EnsembleCodec

MATCH_SECONDS = 5  # a pattern that is quick for an automaton may take `regex` for ever
_WHITE_SPACE = r"[\s\x1c-\x1f]*"  # all that `str.strip` strips
REPLACEMENT = "\ufffd"  # what bytes that are no whole character decode to


@lru_cache(maxsize=8)
def whole_match(pattern: str) -> Any:
    return regex.compile(f"{_WHITE_SPACE}(?:{pattern}){_WHITE_SPACE}")


@dataclass(frozen=True)
class SearchSpace:
    """Lengths count the stop token."""

    codec: TextCodec | EnsembleCodec
    shortest: int
    longest: int
    open_ended: bool  # an output of `longest` tokens needs no stop token
    constraint: Any  # from `whole_match`, or None

    def holds(self, output: Ids) -> bool:
        stops = [length for length, token in enumerate(output, 1) if token in self.codec.stop_ids]
        is_closed = stops == [len(output)] or (not stops and self.open_ended and len(output) == self.longest)
        fits = self.shortest <= len(output) <= self.longest and self.codec.output_ids.issuperset(output)
        return is_closed and fits and self.matches(output)

    def matches(self, output: Ids) -> bool:
        if self.constraint is None:
            return True
        return self._is_plain(self._written(output)) and self._fits(self.codec.decode(output), partial=False)

    def is_doubtful(self, output: Ids) -> bool:
        """Broken bytes match nothing, but the text does not tell them from a U+FFFD that the model meant to write."""
        if self.constraint is None:
            return False
        text, tokenizer = self.codec.decode(output), self.text_codec.vocabulary.tokenizer
        if type(tokenizer).__name__ == "ByT5Tokenizer":  # it leaves broken bytes out, and a token is a byte
            return len(text.encode()) < len(self._written(output))
        return REPLACEMENT in text

    def may_match(self, prefix: Ids) -> bool:
        """False only if no output that starts so can match."""
        if self.constraint is None:
            return True
        # The first bytes of a character decode to U+FFFD, which a later token may turn into any character.
        text = self.codec.decode((*prefix, self.codec.stop_ids[0])).rstrip(REPLACEMENT)
        return self._is_plain(prefix) and self._fits(text, partial=True)

    @property
    def text_codec(self) -> TextCodec:
        return self.codec.members[0] if isinstance(self.codec, EnsembleCodec) else self.codec

    def _written(self, output: Ids) -> Ids:
        return output[:-1] if output[-1] in self.codec.stop_ids else output

    def _is_plain(self, written: Ids) -> bool:
        """Whether it has no special token, apart from those that every output of this checkpoint starts with."""
        opening = self.text_codec.frame.opening
        rest = written[len(opening) :] if written[: len(opening)] == opening[: len(written)] else written
        return self.text_codec.vocabulary.marker_ids.isdisjoint(rest)

    def _fits(self, text: str, partial: bool) -> bool:
        return self.constraint.fullmatch(text, partial=partial, timeout=MATCH_SECONDS) is not None
