"""Whether a metric's higher or lower scores are the better ones. Where that is unknown, nothing names a winner."""

import re
from collections.abc import Collection
from typing import NamedTuple

from distsearch.analysis.judges import SentenceScores
from distsearch.corpus import METRICS

HIGHER, LOWER, UNKNOWN = 1, -1, 0
_HIGHER_BY_NAME = {"comet", "xcomet", "cometkiwi", "cometinho", "kiwi", "bleurt"}
# Words in the names of these metrics' checkpoints. Any other word, as in comet-error, may turn the scale around.
_VERSION_WORDS = {
    *("wmt", "v", "p", "d", "da", "mqm", "qe", "ref", "hybrid", "lite"),
    *("tiny", "base", "large", "xl", "xxl", "bf", "bfloat"),
}
_NEGATION_WORDS = {"neg", "negated", "negative", "minus"}
_NEARLY_ALL = 0.9  # some releases of MetricX stray a little below 0


class Direction(NamedTuple):
    sign: int  # a score times this is higher where it is better; 0 if unknown
    reason: str = ""  # how it is known, for an outside metric
    warning: str | None = None

    @property
    def words(self) -> str:
        return {HIGHER: "higher is better", LOWER: "lower is better"}.get(self.sign, "the better direction is unknown")


def own_direction(metric: str) -> Direction:
    return Direction(LOWER if METRICS[metric].lower_is_better else HIGHER)


def outside_direction(name: str, scores: SentenceScores, stated: int = UNKNOWN) -> Direction:
    """`stated` is what a flag says, and wins over the name."""
    implied = _implied(name, scores)
    if stated:
        doubt = f"a flag says that in {name} {Direction(stated).words}, but {implied.reason}, {implied.words}"
        return Direction(stated, "as a flag says", doubt if implied.sign == -stated else None)
    if implied.sign:
        return implied
    remedy = f"add --higher-is-better {name} or --lower-is-better {name}"
    return Direction(UNKNOWN, warning=f"no winner is named in {name}, since {implied.reason}; {remedy}")


def _implied(name: str, scores: SentenceScores) -> Direction:
    words = set(re.findall(r"[^\W\d_]+", name.lower())) - _VERSION_WORDS
    if words and words <= _HIGHER_BY_NAME:
        return Direction(HIGHER, "going by its name")
    if words - _NEGATION_WORDS == {"metricx"}:
        # MetricX counts errors from 0 to 25, but many users negate it, so the signs tell which this is.
        signs = {_sign(by_line.values()) for by_line in scores.values() if any(by_line.values())}
        if signs == {-1}:
            return Direction(HIGHER, "going by its name and its negated scores")
        if signs == {1} and not words & _NEGATION_WORDS:
            return Direction(LOWER, "going by its name")
        return Direction(UNKNOWN, "its signs do not tell whether it was negated")
    return Direction(UNKNOWN, "its name does not tell which scores are better")


def _sign(scores: Collection[float]) -> int:
    """That of nearly all scores other than 0, or else 0."""
    positive = sum(score > 0 for score in scores) / sum(score != 0 for score in scores)
    return (positive >= _NEARLY_ALL) - (1 - positive >= _NEARLY_ALL)
