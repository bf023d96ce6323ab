"""Words, as word links and frequencies count them."""

from collections import Counter
from collections.abc import Iterable
from itertools import islice

import regex

from distsearch.corpus.files import Opener, open_directly
from distsearch.corpus.reading import stream_lines

_BETWEEN_SPACES = regex.compile(r"[^\s\x1c-\x1f]+")
_WITHOUT_PUNCTUATION = regex.compile(r"[^\s\p{P}](?:\S*[^\s\p{P}])?|\p{P}")
_CHUNK_LINES = 100_000


def word_spans(text: str, split_punctuation: bool) -> list[tuple[int, int]]:
    """With `split_punctuation`, each mark at either end of a word is a word of its own."""
    return [found.span() for found in (_WITHOUT_PUNCTUATION if split_punctuation else _BETWEEN_SPACES).finditer(text)]


def words_of(text: str, split_punctuation: bool) -> list[str]:
    return [text[start:end] for start, end in word_spans(text, split_punctuation)]


def count_words(
    name: str, words: Iterable[str], split_punctuation: bool, opener: Opener = open_directly
) -> dict[str, int]:
    """How often each of these words occurs in a file of any size."""
    counts, lines = dict.fromkeys(words, 0), stream_lines(name, opener)
    while chunk := list(islice(lines, _CHUNK_LINES)):
        for piece, count in Counter(" ".join(chunk).split()).items():
            for word in [piece] if piece.isalnum() else words_of(piece, split_punctuation):
                if word in counts:
                    counts[word] += count
    return counts
