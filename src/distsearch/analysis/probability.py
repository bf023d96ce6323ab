"""Bounds on the probability of each line's search space."""

from collections.abc import Iterator
from statistics import fmean

import numpy as np

from distsearch.analysis.measures import Row
from distsearch.analysis.results import Missing, Results
from distsearch.records.kinds import PROBABILITY

MAX_POINTS = 200


def by_line(results: Results) -> Iterator[Row]:
    if not results.sizes(PROBABILITY):
        raise Missing("no probability has bounds; run with --probability")
    for line, outcome in results.outcomes(PROBABILITY, 1):
        bounds = {"mass": outcome.mass, "mass_bound": outcome.mass_bound}
        yield {"line": line, **bounds, "proven": int(outcome.status == "proven"), "states": outcome.states}


def summary(results: Results) -> Iterator[Row]:
    """The mean of the true probabilities lies between the means of the bounds."""
    rows = list(by_line(results))
    yield {
        "sentences": len(rows),
        "mass": fmean(row["mass"] for row in rows),
        "mass_bound": fmean(row["mass_bound"] for row in rows),
        "unproven": sum(not row["proven"] for row in rows),
        "widest_gap": max(row["mass_bound"] - row["mass"] for row in rows),
        "mean_states": fmean(row["states"] for row in rows),
    }


def ranked(results: Results) -> Iterator[Row]:
    """The lines by falling lower bound. Past MAX_POINTS, neighbours are joined, with bounds that hold for them all."""
    rows = sorted(by_line(results), key=lambda row: (-row["mass"], -row["mass_bound"]))
    for places in np.array_split(np.arange(len(rows)), min(len(rows), MAX_POINTS)):
        first, last = int(places[0]), int(places[-1])
        highest = max(row["mass_bound"] for row in rows[first : last + 1])
        ranks = {"first_rank": first + 1, "last_rank": last + 1}
        yield ranks | {"sentences": len(rows), "mass": rows[last]["mass"], "mass_bound": highest}
