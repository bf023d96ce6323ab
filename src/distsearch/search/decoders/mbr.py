"""Minimum Bayes risk: ranking draws by their mean chrF against all draws (Eikema and Aziz, 2020).

It compares every pair of distinct texts, so its time and memory grow with the square of their number.
"""

from collections.abc import Sequence

import numpy as np

from distsearch.search.arrays import Floats
from distsearch.search.protocol import Codec
from distsearch.search.stage import Result

TIE_DECIMALS = 10  # so that the order in which a sum was taken breaks no tie
CHARACTERS_PER_CALL = 10_000_000  # compared in about two seconds; between calls, a worker can show that it is alive


def rank_by_chrf(results: Sequence[Result], codec: Codec) -> None:
    """Give one sentence's lists of draws their mean chrF as scores, and sort them by it. Ties keep their order."""
    outputs = dict.fromkeys(output.token_ids for result in results for output in result.outputs)
    texts: dict[str, int] = {}
    index_of = {ids: texts.setdefault(codec.decode(ids), len(texts)) for ids in outputs}
    chrf = pairwise_chrf(list(texts))
    for result in results:
        assert result.counts is not None
        indices = [index_of[output.token_ids] for output in result.outputs]
        scores = (chrf @ np.bincount(indices, result.counts, len(texts)))[indices] / sum(result.counts)
        scores = scores.round(TIE_DECIMALS)
        ranked = np.argsort(-scores, kind="stable").tolist()
        result.outputs = [result.outputs[index]._replace(score=float(scores[index])) for index in ranked]
        result.counts = [result.counts[index] for index in ranked]


def pairwise_chrf(texts: Sequence[str]) -> Floats:
    """[hypothesis, reference]: sacreBLEU's sentence chrF with its default settings, on 0 to 100."""
    import fastchrf  # only here, so that a host without it can run all other searches

    # Python and Rust disagree on what white space is, and sacreBLEU follows Python.
    packed = ["".join(text.split()) for text in texts]
    chrf = np.empty((len(texts), len(texts)))
    count = max(1, CHARACTERS_PER_CALL // (1 + sum(map(len, packed))))
    for start in range(0, len(texts), count):
        some = slice(start, start + count)
        (chrf[some],) = fastchrf.pairwise_chrf([packed[some]], [packed], remove_whitespace=False)
    return chrf
