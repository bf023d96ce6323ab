"""Checks of `draws` and `mbr` records."""

import math
from collections import Counter
from collections.abc import Iterator

from sacrebleu.metrics import CHRF

from distsearch.audit.line import Line, Skip
from distsearch.records import Record

PAIRS_PER_STATE = 10  # sacreBLEU compares this many texts in about the time of one state
CHRF_TOLERANCE = 1e-4  # on 0 to 100


def counts_add_up(line: Line, record: Record) -> Iterator[str]:
    counts = [output.count or 0 for output in record.hypotheses]
    if min(counts, default=1) < 1:
        yield f"entry {counts.index(min(counts)) + 1} was never drawn"
    is_short = record.status == "budget" and line.prospects is not None
    if not (sum(counts) < record.size if is_short else sum(counts) == record.size):
        yield f"its counts sum to {sum(counts)}, not {record.size}"


def scores_are_mean_chrf(line: Line, record: Record) -> Iterator[str]:
    drawn: Counter[str] = Counter()
    for output in record.hypotheses:
        drawn[output.text] += output.count or 0
    if len(drawn) ** 2 > (most := PAIRS_PER_STATE * line.max_states):
        raise Skip(f"its chrF takes more than {most:,} pairs of texts; raise --max-states")
    against = [(CHRF(references=[[text]]), count) for text, count in drawn.items()]  # each is split into n-grams once
    means = {
        text: math.fsum(count * metric.corpus_score([text], None).score for metric, count in against) / drawn.total()
        for text in drawn
    }
    for rank, output in enumerate(record.hypotheses, 1):
        if not abs(output.score - means[output.text]) <= CHRF_TOLERANCE:
            yield f"entry {rank} has score {output.score:.4f}, but its mean chrF is {means[output.text]:.4f}"
