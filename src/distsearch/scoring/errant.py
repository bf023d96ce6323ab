"""ERRANT's span-based correction score (Bryant, Felice and Briscoe 2017), the measure of BEA-2019.

The package finds and compares the edits, as `errant_parallel` and `errant_compare` do with their defaults.
"""

from argparse import Namespace
from collections.abc import Sequence
from functools import cache
from importlib import metadata
from typing import Any

from distsearch.corpus import Corpus, parse_m2
from distsearch.records import UserError
from distsearch.scoring.edits import EditCounts, measure_edits
from distsearch.scoring.metric import Measurement, Metric, require_short

MAX_TOKENS = 1_000
MAX_TOKEN_PAIRS = 100_000
_SPACY_MODEL = "en_core_web_sm"
_DEFAULT_FLAGS = Namespace(dt=False, ds=False, cse=False, single=False, multi=False, filt=[])

Verdict = tuple[int, int, int]  # true positives, false positives, false negatives


@cache
def _load() -> tuple[Any, Any]:
    """The annotator, and the module of `errant_compare`."""
    try:
        import errant
        from errant.commands import compare_m2

        return errant.load("en"), compare_m2
    except ImportError as error:
        raise UserError(f"ERRANT cannot start ({error}); install distsearch's extra '.[errant]'") from None
    except OSError:
        raise UserError(f"ERRANT needs spaCy's English model; run python -m spacy download {_SPACY_MODEL}") from None


class Errant(Metric):
    def __init__(self, corpus: Corpus) -> None:
        self._annotator, self._compare = _load()
        self._corpus, self._gold = corpus, parse_m2(corpus.m2) if corpus.m2 else []
        versions = f"errant:{metadata.version('errant')}|spacy:{metadata.version('spacy')}"
        model = f"{_SPACY_MODEL}-{self._annotator.nlp.meta['version']}"
        self.signature = f"beta:0.5|gold:{'m2' if self._gold else 'text'}|{versions}|model:{model}"

    def statistics(self, index: int, outputs: Sequence[str]) -> list[list[Verdict]]:
        """For each output, a verdict from each annotator."""
        text = self._gold[index].source if self._gold else self._corpus.sources[index]
        references = [] if self._gold else self._corpus.metric_references_of(index + 1)
        require_short("ERRANT", index + 1, [text], [*outputs, *references], MAX_TOKENS, MAX_TOKEN_PAIRS)
        source = self._annotator.parse(text)
        golds = self._edits(self._gold[index].block if self._gold else self._block(source, references))
        proposals = (self._edits(self._block(source, [output]))[0] for output in outputs)
        return [[self._compare.compareEdits(edits, gold)[:3] for gold in golds] for edits in proposals]

    def _block(self, source: Any, corrections: Sequence[str]) -> str:
        """One sentence of the M2 file that `errant_parallel` would write."""
        lines = ["S"]
        for number, text in enumerate(corrections):
            if text.strip() == source.text.strip():
                lines.append(f"A -1 -1|||noop|||-NONE-|||REQUIRED|||-NONE-|||{number}")
            else:
                lines += (edit.to_m2(number) for edit in self._annotator.annotate(source, self._annotator.parse(text)))
        return "\n".join(lines)

    def _edits(self, block: str) -> list[Any]:
        return list(self._compare.process_edits(self._compare.simplify_edits(block), _DEFAULT_FLAGS).values())

    def measure(self, statistics: Sequence[list[Verdict]]) -> Measurement:
        """Each sentence takes the annotator that most helps the score so far, which ERRANT rounds to four places."""
        chosen, totals = [], [0, 0, 0]

        def merit(verdict: Verdict) -> tuple[float, int, int, int]:
            summed = (a + b for a, b in zip(totals, verdict, strict=True))
            return self._compare.computeFScore(*summed, 0.5)[2], verdict[0], -verdict[1], -verdict[2]

        for verdicts in statistics:
            tp, fp, fn = best = max(verdicts, key=merit)
            chosen.append(EditCounts(tp, tp + fp, tp + fn))
            totals = [a + b for a, b in zip(totals, best, strict=True)]
        return measure_edits(chosen, tp=totals[0], fp=totals[1], fn=totals[2])
