"""A stored run with draws, probabilities, a constraint that nothing matches, and open-ended outputs."""

import math
from dataclasses import replace

from distsearch.corpus import Corpus
from distsearch.records import Decoding, Hypothesis, Searches, Trace
from distsearch.report import write_report
from tests.analysis.made import output, record
from tests.report.study import MARKUP
from tests.stored import store_run

CORPUS = Corpus(sources=["one", "two", "three"], references=[["a b c d e f", "g h i j k", "l m n o"]])
# By line: (text, logprob, count). The twelfth entry of line 1 lies past what the sentence browser reads.
DRAWS = {
    1: [("", -1.0, 1), *((f"a b c {n}", -2.0 - n, 1) for n in range(10)), ("a b c d e f", -20.0, 5)],
    2: [("g h i j k", -1.0, 12), (MARKUP, -3.0, 4)],
}
BOUNDS = {1: (0.12345, 0.12401), 2: (0.5, 0.99991), 3: (0.0, 0.0)}


def _draws(line, setup):
    hypotheses = tuple(replace(output(text, logprob), count=count) for text, logprob, count in DRAWS[line])
    return replace(record(line, "draws", 16, setup=setup), hypotheses=hypotheses, capped=line == 2)


def _sampled(line):
    draws = _draws(line, "all")
    central = max(draws.hypotheses, key=lambda each: each.count)
    ranked = [replace(central, score=70.0), *(replace(h, score=9.0) for h in draws.hypotheses if h != central)]
    yield from (draws, replace(draws, search="mbr", mass=None, hypotheses=tuple(ranked)))
    yield record(line, "beam", 1, ("a b x", -4.0), setup="all")
    yield record(line, "beam", 4, ("a b c d", -3.0), setup="all")
    yield record(line, "exact", 1, ("", -0.5), setup="all", status="budget" if line == 2 else "proven")


def _probability(line, setup):
    low, high = BOUNDS[line]
    texts = [("=yes", math.log(0.8 * low)), (MARKUP, math.log(0.2 * low))] if low else []
    status = "budget" if line == 2 else "proven"
    fields = {"mass": low, "mass_bound": high, "floor": None, "bound": None, "states": 10 * line}
    fields["proven"] = 1 if line == 2 else len(texts)
    return record(line, "probability", 1, *texts, setup=setup, status=status, **fields)


def _constrained(line):
    found = [("yes", -2.0)] if BOUNDS[line][0] else []
    yield record(line, "beam", 1, *found, setup="labels")
    yield record(line, "exact", 1, *found, setup="labels", floor=3 * len(found), states=3 * len(found))
    yield _probability(line, "labels")


def _open_ended(line):
    """Outputs of one token. On line 1 the mode is the stop token, and on line 2 a word that greedy search missed."""
    word, other = (Hypothesis(text, (token,), score, score) for text, token, score in (("x", 7, -1.0), ("y", 8, -2.0)))
    mode = output("", -1.0) if line == 1 else word
    beam = replace(record(line, "beam", 1, setup="open"), hypotheses=(other if line == 2 else mode,))
    yield replace(beam, trace=Trace(None, None, [-0.5], [-0.5]))
    exact = record(line, "exact", 1, ("", -1.0), setup="open")
    yield replace(exact, hypotheses=(mode,), trace=Trace([mode.text], [-1.0]))


def write_runs(folder):
    """A run for each setup. Returns their locations by name."""
    keys = [("beam", 1), ("beam", 4), ("exact", 1), ("draws", 16), ("mbr", 16)]
    skipped = [record(3, *key, status="skipped", reason="too long", setup="all") for key in keys]
    choices = Decoding(choices=tuple(f"label {n}" for n in range(500)))
    runs = {
        "all": ([*_sampled(1), *_sampled(2), *skipped], Searches(beams=(1, 4), exact=1, draws=16, mbr=True), None),
        "drawn": (
            [_draws(1, "drawn"), _draws(2, "drawn"), replace(skipped[3], setup="drawn")],
            Searches(draws=16),
            None,
        ),
        "labels": ([each for line in BOUNDS for each in _constrained(line)], None, choices),
        "bounds": ([_probability(line, "bounds") for line in BOUNDS], Searches(), None),
        "open": ([each for n in (1, 2, 3) for each in _open_ended(n)], None, Decoding(open_ended=True, max_length=1)),
    }
    for name, (records, searches, decoding) in runs.items():
        store_run(folder / name, {name: CORPUS}, records, searches=searches, decoding=decoding)
    return {name: str(folder / name) for name in runs}


def write_distribution_study(folder):
    return write_report(list(write_runs(folder).values()), folder / "report", ["chrf"]).parent
