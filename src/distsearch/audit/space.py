"""Which token sequences are outputs of one search, decided from their decoded text by the constraint's checker."""

from dataclasses import dataclass

from distsearch.audit.plain import Ids
from distsearch.audit.prospects import Prospects
from distsearch.models.text.codec import TextCodec
from distsearch.models.text.ensemble_codec import EnsembleCodec

REPLACEMENT = "\ufffd"  # what bytes that are no whole character decode to


@dataclass(frozen=True)
class SearchSpace:
    """Lengths count the stop token."""

    codec: TextCodec | EnsembleCodec
    shortest: int
    longest: int
    open_ended: bool  # an output of `longest` tokens needs no stop token
    prospects: Prospects | None  # under a constraint

    def holds(self, output: Ids) -> bool:
        stops = [length for length, token in enumerate(output, 1) if token in self.codec.stop_ids]
        is_closed = stops == [len(output)] or (not stops and self.open_ended and len(output) == self.longest)
        fits = self.shortest <= len(output) <= self.longest and self.codec.output_ids.issuperset(output)
        return is_closed and fits and self.matches(output)

    def matches(self, output: Ids) -> bool:
        if self.prospects is None:
            return True
        return self._is_plain(self._written(output)) and self.prospects.constraint.check([self.codec.decode(output)])[0]

    def is_doubtful(self, output: Ids) -> bool:
        """Broken bytes match nothing, but the text does not tell them from a U+FFFD that the model meant to write."""
        if self.prospects is None:
            return False
        text, tokenizer = self.codec.decode(output), self.text_codec.vocabulary.tokenizer
        if type(tokenizer).__name__ == "ByT5Tokenizer":  # it leaves broken bytes out, and a token is a byte
            return len(text.encode()) < len(self._written(output))
        return REPLACEMENT in text

    def may_match(self, prefix: Ids) -> bool:
        """False only if no output that starts so can match."""
        if self.prospects is None:
            return True
        # The first bytes of a character decode to U+FFFD, which a later token may turn into any character.
        text = self.codec.decode((*prefix, self.codec.stop_ids[0])).rstrip(REPLACEMENT)
        return self._is_plain(prefix) and self.prospects.may_match(text)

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
