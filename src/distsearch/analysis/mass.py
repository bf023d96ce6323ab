"""How much probability the lists hold."""

from collections import Counter
from collections.abc import Iterator

from distsearch.analysis.measures import Row, Value, describe, standard_error
from distsearch.analysis.results import Missing, Results
from distsearch.records.kinds import BEAM, EXACT, search_kind

DISTRIBUTION_BEAMS = (1, 10, 100, 1000)
BINS = 10


def mean_mass(results: Results) -> Iterator[Row]:
    for each in results.summary.lists:
        if search_kind(each.search).n_best and each.mean_mass is not None:
            masses = [outcome.mass or 0.0 for _, outcome in results.outcomes(each.search, each.size)]
            yield {
                "search": each.search,
                "size": each.size,
                "mean": each.mean_mass,
                "sem": standard_error(masses),
                "sentences": each.sentences,
                "unproven": each.statuses.get("budget", 0),
            }
    results.require(BEAM, example="1,10,100,1000")


def mass_gap(results: Results) -> Iterator[Row]:
    """The mass of the exact n-best list minus that of beam n, over the sentences that have both."""
    sizes = [size for size in results.sizes(EXACT) if size in results.sizes(BEAM)]
    if not sizes:
        raise Missing("no size has both an exact list and a beam; run with --beams 1,10,100 --exact 1,10,100")
    for size in sizes:
        gaps = [
            Value((exact.mass or 0.0) - (beam.mass or 0.0), exact.status != "proven")
            for line, exact in results.outcomes(EXACT, size)
            if (beam := results.sentences[line].get(BEAM, size))
        ]
        if gaps:
            yield {"size": size, **describe(gaps)}


def mass_distribution(results: Results) -> Iterator[Row]:
    for size in (size for size in DISTRIBUTION_BEAMS if size in results.sizes(BEAM)):
        bins = Counter(min(BINS - 1, int((each.mass or 0.0) * BINS)) for _, each in results.outcomes(BEAM, size))
        for number in range(BINS):
            count, total = bins[number], bins.total()
            yield {
                "beam": size,
                "min_mass": number / BINS,
                "max_mass": (number + 1) / BINS,
                "sentences": total,
                "count": count,
                "share": count / total,
                "sem": standard_error([1] * count + [0] * (total - count)),
            }
    results.require(BEAM, DISTRIBUTION_BEAMS)
