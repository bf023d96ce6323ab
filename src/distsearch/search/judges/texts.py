"""Draws as an event's pattern reads them: without outer white space, and with U+FFFD for bytes of no character."""

import codecs
from functools import cached_property

import numpy as np

from distsearch.constraints.spelling import Spelling, Trie
from distsearch.records.saved_walk import Tokens
from distsearch.search.protocol import Codec

REPLACEMENT = "\ufffd"


def settled_text(codec: Codec, tokens: Tokens, finished: bool) -> str:
    """The first bytes of a character decode to U+FFFD, which a later token may turn into any character."""
    return codec.decode(tokens) if finished else codec.decode(tokens).rstrip(REPLACEMENT)


class TokenTexts:
    """A vocabulary's tokens in three groups. The *plain* ones, which are nearly all, can be read together.

    The *odd* ones are stops, white space, and parts of characters. The *special* ones, such as <unk>, have no spelling.
    """

    def __init__(self, codec: Codec, spelling: Spelling) -> None:
        self.spelling, self._codec = spelling, codec
        self._plain: dict[int, str] = {}
        self.odd: list[int] = []
        broken = []
        for token, data in spelling.later.items():
            text, is_usual = data.decode(errors="replace"), token not in spelling.stop_ids
            broken += [token] * (is_usual and text.encode() != data)
            same_at_start = text.strip().encode() == spelling.first[token].strip()
            if self.is_special(token):
                continue
            if is_usual and text.strip() and REPLACEMENT not in text and same_at_start:
                self._plain[token] = text
            else:
                self.odd.append(token)
        # ByT5 leaves such bytes out.
        self.errors = "ignore" if broken and REPLACEMENT not in codec.decode(broken[:1]) else "replace"
        self._special: dict[int, dict[int, str]] = {}

    def is_special(self, token: int) -> bool:
        return token not in self.spelling.later or token in self.spelling.opening

    def special(self, width: int) -> dict[int, str]:
        """With their texts. A tokenizer may put spaces around them."""
        if width not in self._special:
            tokens = filter(self.is_special, self._codec.proposable(width).nonzero()[:, 0].tolist())
            self._special[width] = {token: self._codec.decode([token]).strip() for token in tokens}
        return self._special[width]

    def characters(self, data: bytes, finished: bool) -> tuple[str, bytes]:
        """And the last bytes, if they may yet become a character."""
        text, used = codecs.utf_8_decode(data, self.errors, finished)
        return text, data[used:]

    @cached_property
    def first_trie(self) -> Trie:
        """The plain tokens, where the text so far is blank."""
        return Trie({token: text.strip().encode() for token, text in self._plain.items()}, ())

    @cached_property
    def later_trie(self) -> Trie:
        return Trie({token: text.rstrip().encode() for token, text in self._plain.items()}, ())

    @cached_property
    def lengths(self) -> np.ndarray:
        """Of the plain tokens without their white space, as long as the tables of the tries. 0 for the others."""
        lengths = np.zeros(max(self._plain, default=0) + 1, np.int64)
        lengths[list(self._plain)] = [len(text.strip()) for text in self._plain.values()]
        return lengths
