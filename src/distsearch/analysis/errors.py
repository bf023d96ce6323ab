"""Search errors, and the model errors that no search could mend."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from itertools import permutations

from distsearch.analysis.measures import Row, standard_error
from distsearch.analysis.results import Missing, Results
from distsearch.analysis.sentence import Best, SentenceOutcomes
from distsearch.records.kinds import BEAM, EXACT, LENGTH, REFERENCE

CONTESTS = tuple(f"{first}_over_{second}" for first, second in permutations(("reference", "beam", "empty"), 2))


def search_errors(results: Results) -> Iterator[Row]:
    results.require(BEAM, example="1,4,10")
    for each in results.summary.search_errors:
        sem = standard_error([1] * each.errors + [0] * (each.sentences - each.errors))
        row = asdict(each) | {"low": each.low, "high": each.high, "sem": sem}
        row["interval_low"], row["interval_high"] = each.interval
        yield row
    results.require(EXACT)
    if all(each.unknown == each.sentences for each in results.summary.search_errors):
        raise Missing("every sentence is unknown, for lack of proof; run with a larger --budget")


def model_errors(results: Results) -> Iterator[Row]:
    """How often the best-scoring reference, a beam's output and the empty output outscore each other."""
    if not results.sizes(REFERENCE):
        raise Missing("no reference has a logprob; run with --reference FILE and --reference-logprobs")
    results.require(BEAM)
    rivals = {line: _rivals(sentence) for line, sentence in results.sentences.items()}
    for size in results.sizes(BEAM):
        counts = Counter[str]()
        for line, beam in results.outcomes(BEAM, size):
            if beam.best and "reference" in rivals[line]:
                entrants = rivals[line] | {"beam": beam.best}
                counts.update(sentences=1, with_empty="empty" in entrants)
                counts.update(f"{a}_over_{b}" for a, b in permutations(entrants, 2) if entrants[a].beats(entrants[b]))
        yield {"beam": size} | {name: int(counts[name]) for name in ("sentences", "with_empty", *CONTESTS)}
    if not any("empty" in each for each in rivals.values()):
        raise Missing("the empty output has no logprob; where the minimum length allows it, run with --lengths 1")


def _rivals(sentence: SentenceOutcomes) -> dict[str, Best]:
    rivals = {}
    if references := [outcome.best for _, outcome in sentence.of_kind(REFERENCE) if outcome.best]:
        rivals["reference"] = max(references)
    if (empty := sentence.get(LENGTH, 1)) and empty.best and empty.best.empty:
        rivals["empty"] = empty.best
    return rivals
