"""What is wrong with an output, where that shows on its face: it is empty, a copy, repeating, or cut short."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import pairwise

import regex

from distsearch.analysis.measures import Row
from distsearch.analysis.results import Key, Results
from distsearch.corpus.testset import present
from distsearch.records.kinds import BEAM, EXACT, searches_where

# An output is of the first kind that fits it.
KINDS = {"empty": "empty", "copy": "a copy of the source", "repeating": "repeating", "short": "cut short", "other": ""}
_WITH_TEXT = searches_where(lambda kind: kind.competes and kind.judged)  # `Results.outputs` holds only judged outputs
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"
_WORD = regex.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+")
_SPACE_OF_A_TOKENISER = regex.compile(rf" (?=n't|[\W{_UNSPACED}])|(?<=[\W{_UNSPACED}]) ")


def is_copy(output: str, source: str) -> bool:
    """Spaces around punctuation do not count, since a test set may be tokenised where an output is not."""

    def plain(text: str) -> str:
        return str(_SPACE_OF_A_TOKENISER.sub("", " ".join(unicodedata.normalize("NFKC", text).split())))

    return bool(output.strip()) and plain(output) == plain(source)


def repeats(text: str) -> bool:
    """Whether three or more words come twice in a row, or one or two words three times."""
    words = _WORD.findall(text.lower())
    if len(set(pairwise(words))) >= len(words) - 1:
        return False  # no pair of words comes twice, which settles most sentences quickly
    for period in range(1, len(words) // 2 + 1):
        matched, needed = 0, period if period >= 3 else 2 * period
        for first, second in zip(words, words[period:], strict=False):
            matched = matched + 1 if first == second else 0
            if matched == needed:
                return True
    return False


def kind_of(results: Results, key: Key, line: int) -> str | None:
    """Of one search's best output. None if it found none."""
    outcome = results.sentences[line].get(*key)
    if not (outcome and outcome.best):
        return None
    text, source = results.outputs[key][line], results.corpus.sources[line - 1]
    if outcome.best.empty:
        return "empty"
    if is_copy(text, source):
        return "copy"
    references = present(results.references, line)
    if repeats(text) and not any(map(repeats, [source, *references])):
        return "repeating"
    # Without references, the source alone would mislead where outputs are meant to be shorter, as summaries are.
    beams = [results.outputs[BEAM, size][line] for size, _ in results.sentences[line].of_kind(BEAM)]
    expected = min(map(_characters, references or [source, *beams[:1]]))
    return "short" if 2 * _characters(text) < expected else "other"


def _characters(text: str) -> int:
    return sum(map(len, text.split()))


def mode_kind(results: Results, line: int) -> str | None:
    """Of the mode, or else of the best output that a beam or an exact search found. None without an exact search."""
    sentence = results.sentences[line]
    if not any(sentence.of_kind(EXACT)):
        return None
    found = {o.best: (search, size) for search in _WITH_TEXT for size, o in sentence.of_kind(search) if o.best}
    return kind_of(results, found[sentence.mode or max(found)], line) if found else None


def _counts(kinds: Iterable[str | None]) -> Row:
    counts = Counter(kind for kind in kinds if kind)
    return {"sentences": counts.total()} | {kind: counts[kind] for kind in KINDS}


def modes(results: Results) -> Iterator[Row]:
    """Counts for the proven modes, and apart from them for the best outputs found on the other lines."""
    results.require(EXACT)
    for proven in (1, 0):
        lines = (line for line, sentence in results.sentences.items() if bool(sentence.mode) == proven)
        if (counts := _counts(mode_kind(results, line) for line in lines))["sentences"]:
            yield {"proven": proven} | counts


def by_search(results: Results) -> Iterator[Row]:
    """Counts for the best output of each beam, and then of the shortest exact list."""
    results.require(BEAM, example="1,4,10")
    for key in [*((BEAM, size) for size in results.sizes(BEAM)), *((EXACT, n) for n in results.sizes(EXACT)[:1])]:
        if kinds := {line: kind for line in results.sentences if (kind := kind_of(results, key, line))}:
            unproven = len(results.unproven(key).intersection(kinds))
            yield {"search": key[0], "size": key[1], "unproven": unproven} | _counts(kinds.values())
    results.require(EXACT)
