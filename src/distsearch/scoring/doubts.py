"""Warnings for inputs that can be scored, but whose score or u is probably not what was meant."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

import regex

from distsearch.corpus import METRICS, Corpus
from distsearch.corpus.parallel import is_blank
from distsearch.corpus.stretches import AUDIO_ENDING
from distsearch.corpus.testset import present
from distsearch.scoring.tokenization import UNSPACED, is_by_character

ReferenceSets = Sequence[Sequence[str | None]]

_LOOSE_MARK = re.compile(r"(?<!\S)[.,?!](?!\S)")
_ATTACHED_MARK = re.compile(r"\w[.,?!](?!\S)")
_ERRANT_TYPE = re.compile(r"A [^|]*\|\|\|(?:[MUR]:|UNK\||noop\|)")
_SAMPLE_CHARACTERS = 200_000
_LONGEST_MEAN_WORD = 4  # characters; with longer tokens, such a script has not been cut into words


def score_doubts(corpus: Corpus, metric: str, outputs: Mapping[int, str]) -> Iterator[str]:
    references = {line: found for line in outputs if (found := corpus.metric_references_of(line))}
    if lacking := len(outputs) - len(references):
        yield f"{lacking:,} of {len(outputs):,} lines have no reference, and the score leaves them out"
    yield from _blank_references(corpus.metric_references, {line: [outputs[line]] for line in references})
    yield from _shared_recordings(corpus, references)
    if metric == "accuracy":
        yield from _unreachable_answers(corpus, outputs, references)
        return
    if metric == "wer":  # its normaliser deals with all the rest
        return
    if count := sum(_normal_forms_differ([outputs[line], *texts]) for line, texts in references.items()):
        yield _normal_forms("outputs and references", count, "worsens the score")
    written, wanted = [outputs[line] for line in references], [texts[0] for texts in references.values()]
    if warning := _unspaced_warning(corpus, metric, written, wanted):
        yield warning
    elif warning := tokenization_warning(written, wanted):
        retokenized = corpus.scoring.retokenize
        yield "retokenize is on, but the references do not look tokenised; turn it off" if retokenized else warning
    if metric == "errant" and any(line.startswith("A ") and not _ERRANT_TYPE.match(line) for line in corpus.m2):
        yield (
            "the M2 file's error types are not ERRANT's, so its edits may be cut in other places than the outputs', "
            "which lowers the score; convert it with errant_m2 -auto"
        )


def _unreachable_answers(
    corpus: Corpus, outputs: Mapping[int, str], references: Mapping[int, list[str]]
) -> Iterator[str]:
    def plain(text: str) -> str:
        return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", text).casefold()))

    gold = {line: set(map(str.strip, texts)) for line, texts in references.items()}
    wrong = [line for line, texts in gold.items() if outputs[line].strip() not in texts]
    if corpus.choices and (count := sum(gold[n].isdisjoint(map(str.strip, corpus.choices[n - 1])) for n in gold)):
        yield f"on {count:,} of {len(gold):,} lines no reference is among the line's choices; give each answer's text"
    elif count := sum(plain(outputs[line]) in set(map(plain, gold[line])) - {""} for line in wrong):
        yield f"{count:,} output(s) count as wrong, but differ from a reference only in case, spaces or punctuation"


def uncertainty_doubts(reference_sets: ReferenceSets, lines: Iterable[int], by_word: bool = True) -> Iterator[str]:
    references = {line: present(reference_sets, line) for line in lines}
    if lacking := sum(len(texts) < 2 for texts in references.values()):
        yield f"{lacking:,} of {len(references):,} lines have fewer than two references, and so no u"
    yield from _blank_references(reference_sets, dict.fromkeys(references, ()))
    if count := sum(map(_normal_forms_differ, references.values())):
        yield _normal_forms("the references", count, "raises u")
    if by_word and (_unspaced_run(text for texts in references.values() for text in texts) or 0) > _LONGEST_MEAN_WORD:
        yield "the references have no spaces between words, so u by word counts whole sentences; use --unit char"


def mostly_blank(blank: int, lines: int) -> bool:
    """A few blank lines are usual: an annotator may delete a sentence."""
    return 2 * blank > lines or (blank >= 10 and 10 * blank > lines)


def _blank_references(reference_sets: ReferenceSets, others: Mapping[int, Sequence[str]]) -> Iterator[str]:
    """Lines where every text is blank only part documents, so they do not count."""
    lines = [line for line, more in others.items() if not all(map(is_blank, [*more, *present(reference_sets, line)]))]
    for number, texts in enumerate(reference_sets, 1):
        given = [text for line in lines if (text := texts[line - 1]) is not None]
        if mostly_blank(blank := sum(map(is_blank, given)), len(given)):
            yield (
                f"reference {number} is blank on {blank:,} of {len(given):,} lines, and each counts as an empty "
                "sentence; if they are missing, give the references as JSON, with null or a shorter list there"
            )


def _shared_recordings(corpus: Corpus, lines: Iterable[int]) -> Iterator[str]:
    """Lines that were meant as stretches of one recording, as in a run of 0.2.0, which read no offsets."""
    transcripts = defaultdict(set)
    for line, source in enumerate(corpus.sources, 1):
        if AUDIO_ENDING.search(source):
            transcripts[source].add(tuple(corpus.metric_references_of(line)))
    if count := sum(len(transcripts.get(corpus.sources[line - 1], ())) > 1 for line in lines):
        yield (
            f"{count:,} line(s) name the same whole audio file as a line with another reference; if they are "
            "stretches of it, the score is wrong: search a manifest with offset and duration, under a new setup name"
        )


def _normal_forms_differ(texts: Sequence[str]) -> bool:
    """Whether one letter is written in two ways, as ä is with one code point or with two."""
    if all(unicodedata.is_normalized("NFC", text) for text in texts):
        return False
    letters = [set(regex.findall(r"\X", text)) for text in texts]
    composed = [{unicodedata.normalize("NFC", letter) for letter in each} for each in letters]
    pairs = ((a, b) for a in range(len(texts)) for b in range(a))
    return any(
        composed[a] & composed[b] != {unicodedata.normalize("NFC", letter) for letter in letters[a] & letters[b]}
        for a, b in pairs
    )


def _normal_forms(which: str, count: int, effect: str) -> str:
    return (
        f"{which} differ in Unicode normal form on {count:,} line(s), so equal letters do not match, which {effect}; "
        "convert all files to NFC"
    )


def _unspaced_run(texts: Iterable[str]) -> float | None:
    """The mean length of a token, if most of the text is in a script without spaces."""
    text = " ".join(texts)[:_SAMPLE_CHARACTERS]
    if 2 * len(UNSPACED.findall(text)) <= sum(map(str.isalpha, text)):
        return None
    tokens = [token for token in text.split() if UNSPACED.search(token)]
    return sum(map(len, tokens)) / len(tokens)


def _unspaced_warning(corpus: Corpus, metric: str, outputs: list[str], references: list[str]) -> str | None:
    wanted, tokenizer = _unspaced_run(references), corpus.scoring.bleu_tokenizer
    if wanted is None or metric == "chrf" or (metric == "bleu" and tokenizer not in ("13a", "intl", "none")):
        return None
    written = _unspaced_run(outputs) or wanted
    problem = "the references are in Chinese, Japanese or another script without spaces between words"
    if metric == "bleu" and (tokenizer == "13a" or max(wanted, written) > _LONGEST_MEAN_WORD):
        remedy = "give --target-lang, or --bleu-tokenizer zh, ja-mecab or char"
        return f"{problem}, which BLEU's {tokenizer} tokeniser does not split; {remedy}"
    if wanted > _LONGEST_MEAN_WORD:
        remedy = f"segment all files, or use --metric {'wer' if metric == 'wer-exact' else 'chrf'}"
        return f"{problem}, and {METRICS[metric].title} splits only at spaces; {remedy}"
    if written > 1.3 * wanted:
        remedy = "add --retokenize" if is_by_character(wanted) else "segment the outputs as the references are"
        return f"the references are split into shorter tokens than the outputs, which worsens the score; {remedy}"
    return None


def tokenization_warning(outputs: Iterable[str], references: Iterable[str]) -> str | None:
    """A warning where one side sets punctuation apart and the other does not."""
    (output_share, output_marks), (reference_share, reference_marks) = _loose_marks(outputs), _loose_marks(references)
    evidence = min(output_marks, reference_marks)
    if not evidence or abs(output_share - reference_share) <= 0.25 + 1 / evidence:
        return None
    if reference_share > output_share:
        return (
            "the references look tokenised and the outputs do not, which lowers the score; "
            "add --retokenize, or `retokenize: true` in the job file"
        )
    return "the outputs look tokenised and the references do not, which lowers the score; detokenise the outputs"


def _loose_marks(texts: Iterable[str]) -> tuple[float, int]:
    """The share of punctuation marks that stand alone, and the number of marks."""
    text = "\n".join(texts)
    loose, attached = len(_LOOSE_MARK.findall(text)), len(_ATTACHED_MARK.findall(text))
    return loose / max(1, loose + attached), loose + attached
