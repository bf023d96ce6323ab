"""GEC references are tokenised, and a model's output often is not."""

import re
from collections.abc import Callable, Iterable
from statistics import fmean

import regex

from distsearch.corpus import Corpus, parse_m2

# Scripts that put no spaces between words. Both kana share the mark of a long vowel.
UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}ーｰ\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]")
_CLITIC = r"(?i:n['’]t|['’](?:s|re|ve|ll|d|m))\b"
_TOKEN = re.compile(
    rf"""<unk> | `` | '' | \.\.+ | --+ | {_CLITIC}
    | (?:[A-Za-z]\.){{2,}}(?!\w) | (?:Mrs?|Ms|Dr|Prof|St|vs)\. | etc\.(?!\s*$)
    | (?i:can(?=not\b))
    | (?: (?!{_CLITIC}) (?: [\w\u0300-\u036f] | (?<=\w)[-/.&'’](?=\w) | (?<=\d)[,:](?=\d) ) )+
    | \S""",
    re.VERBOSE,
)
# Where spaCy, which split the BEA-2019 sets, cuts a word at these marks. It leaves COVID-19 and 1/2 whole.
_INFIXES = {"-": re.compile(r"(?<=\w)(-)(?=[^\W\d])|(?<=\d)(-)(?=\d)"), "/": re.compile(r"(?<=\w)(/)(?=[^\W\d])")}
_HAN = regex.compile(r"\p{Han}")
_LONGEST_RUN = 12  # tokens that one word may be split into by the example of its source


def as_scored(corpus: Corpus) -> Callable[[int, str], str]:
    """From a line's number and its output to the text that a metric sees."""
    if not corpus.scoring.retokenize:
        return lambda line, text: text
    sources = [sentence.source for sentence in parse_m2(corpus.m2)] if corpus.m2 else corpus.sources
    # Without sources, the references show how the test set is split.
    references = (text for texts in corpus.metric_references[:1] for text in texts if text)
    retokenizer = Retokenizer(sources if any(sources) else references)
    return lambda line, text: retokenizer.split(text, sources[line - 1])


def is_by_character(mean_token_length: float) -> bool:
    return mean_token_length < 1.02


class Retokenizer:
    """Splits text in Penn Treebank style, except where the test set's sources are split in another way."""

    def __init__(self, sources: Iterable[str]) -> None:
        text = "\n".join(sources)
        self._infixes = [
            pattern
            for mark, pattern in _INFIXES.items()
            if len(re.findall(rf"\w {mark} \w", text)) > len(pattern.findall(text))
        ]
        chinese = [token for token in text.split() if _HAN.search(token)]
        self._by_character = 4 * len(chinese) > len(text.split()) and is_by_character(fmean(map(len, chinese)))

    def split(self, output: str, source: str = "") -> str:
        examples, words, tokens = _examples(source.split()), output.split(), list[str]()
        for position, word in enumerate(words, 1):
            # The pattern treats a full stop differently at the end of the sentence.
            pieces = _TOKEN.findall(word) if position == len(words) else _TOKEN.findall(word + " |")[:-1]
            pieces = list(word) if self._by_character else pieces
            start = 0
            while start < len(pieces):
                ends = range(min(len(pieces), start + _LONGEST_RUN), start, -1)
                end = next((end for end in ends if "".join(pieces[start:end]) in examples), start + 1)
                piece = "".join(pieces[start:end])
                tokens += examples.get(piece) or self._cut(piece)
                start = end
        return " ".join(tokens)

    def _cut(self, piece: str) -> list[str]:
        parts = [piece]
        for pattern in self._infixes:
            parts = [each for part in parts for each in pattern.split(part) if each]
        return parts


def _examples(tokens: list[str]) -> dict[str, list[str]]:
    """How the source splits each text that could be written as one word, such as "well - paid".

    Two words are never joined, since "everyday" for "every day" is an edit of the system's.
    """
    examples = {}
    for start in range(len(tokens)):
        for end in range(start + 1, min(len(tokens), start + _LONGEST_RUN)):
            if tokens[end - 1][-1].isalnum() and tokens[end][0].isalnum():
                break
            examples["".join(tokens[start : end + 1])] = tokens[start : end + 1]
    return examples | {token: [token] for token in tokens}
