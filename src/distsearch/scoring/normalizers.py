"""The words that `wer` compares, once all that a listener cannot hear is taken out of a text."""

import unicodedata
from collections.abc import Callable, Sequence
from functools import lru_cache

import regex
from py3langid.langid import MODEL_FILE, LanguageIdentifier
from whisper_normalizer.english import EnglishTextNormalizer

from distsearch.corpus.testset import normalizer_of_language
from distsearch.scoring.tokenization import UNSPACED

# The library has these rules, and Whisper has not. One of them turns the noun "cause" into "because".
_NOT_WHISPERS = (r"\bkinda\b", r"\bsorta\b", r"\bdunno\b", r"\bcause\b")
_SEPARATOR = regex.compile(r"[\p{P}\u200b]")  # Khmer and Thai may part words with a space of no width
_UNSPACED_CHARACTER = regex.compile(rf"{UNSPACED.pattern}(?:(?!{UNSPACED.pattern})\p{{M}})*")
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 200, 20_000
_ENGLISH_ODDS = 0.1  # a few words fit many languages about as well, and are then most often English
_OTHER_SCRIPT = regex.compile(r"[\p{L}--\p{Latin}--\p{Common}]", regex.VERSION1)
_STRAY_LINES = 0.02  # English text has a Greek letter now and then

Normalizer = Callable[[str], list[str]]


def normalizer(name: str) -> Normalizer:
    return _whisper_english() if name == "whisper-english" else _turkic if name == "basic-turkic" else _basic


def _whisper_english() -> Normalizer:
    normalize = EnglishTextNormalizer()
    for pattern in _NOT_WHISPERS:
        del normalize.replacers[pattern]
    return lambda text: list(normalize(text).split())


def _basic(text: str) -> list[str]:
    """Unlike Whisper's basic normaliser it keeps combining marks, which are vowels in Indic scripts and Thai."""
    folded = unicodedata.normalize("NFD", text).replace("I\u0307", "i").casefold()
    spaced = _SEPARATOR.sub(" ", unicodedata.normalize("NFC", folded))
    return list(_UNSPACED_CHARACTER.sub(r" \g<0> ", spaced).split())


def _turkic(text: str) -> list[str]:
    return _basic(unicodedata.normalize("NFC", text).replace("I", "ı"))


def normalizer_for_texts(texts: Sequence[str]) -> str:
    """For references whose language nobody has stated."""
    if sum(bool(_OTHER_SCRIPT.search(text)) for text in texts) > _STRAY_LINES * len(texts):
        return "basic"  # the English normaliser would break the words of another script
    sample = " ".join(texts[:: max(1, len(texts) // _SAMPLE_LINES)])[:_SAMPLE_CHARACTERS]
    chances = dict(_identifier().rank(sample.lower()))
    likeliest = max(chances, key=chances.__getitem__)
    return normalizer_of_language("en" if chances["en"] >= _ENGLISH_ODDS * chances[likeliest] else likeliest)


@lru_cache(1)
def _identifier() -> LanguageIdentifier:
    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
