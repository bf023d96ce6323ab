import math
from dataclasses import replace

from distsearch.corpus import Corpus
from distsearch.records import Searches, Trace
from distsearch.report import write_report
from tests.analysis.made import record
from tests.stored import store_run

NAME = r"=_<b>$\x$ & 5%"
MARKUP = '</script><img src="x" onerror="document.title=1"><!-- &amp;'
SHORT, LONG = "a b c d e", " ".join("abcdefghijkl")


def line(number, greedy, wide, exact, reference, empty, **exact_fields):
    """Outputs are (text, probability)."""
    greedy, wide, exact = ((text, math.log(probability)) for text, probability in (greedy, wide, exact))
    usual = {"setup": NAME}
    return [
        record(number, "beam", 1, greedy, **usual),
        record(number, "beam", 100, wide, ("z", math.log(0.001)), **usual),
        record(number, "exact", 1, exact, **usual, **exact_fields),
        record(number, "length", 1, ("", math.log(empty)), **usual),
        record(number, "reference", 1, ("first reference", math.log(reference)), **usual),
        record(number, "reference", 2, ("second reference", -50.0), **usual),
    ]


def write_study(folder):
    """A report on two runs that are small enough to work out on paper. Line 5 is skipped and line 6 is not done."""
    corpus = Corpus(
        sources=["one", "two", MARKUP, "four", "", "six"],
        references=[
            [SHORT, SHORT, SHORT, LONG, "a b", "a"],
            [SHORT, "a b c d X", "a b X X X", LONG.replace("l", "X"), "a b", "a"],  # u is 0, 1/5, 3/5, 1/12
        ],
    )
    records = [
        *line(1, (SHORT, 0.6), (SHORT, 0.6), (SHORT, 0.6), 0.05, 0.01, floor=6, states=6),
        *line(2, ("a b x y", 0.2), (SHORT, 0.35), (SHORT, 0.35), 0.3, 0.01, floor=20, states=24),
        *line(3, (MARKUP, 0.02), ("a b", 0.05), ("", 0.15), 0.01, 0.15, floor=70, states=90),
        *line(4, (LONG, 0.12), (LONG, 0.12), (LONG, 0.12), 0.5, 0.01, status="budget"),
        *(record(5, *key, status="skipped", reason="blank line", setup=NAME) for key in [("beam", 1), ("beam", 100)]),
        record(5, "exact", 1, status="skipped", reason="blank line", setup=NAME),
    ]
    # Only line 2 has traces. Greedy search takes x at step 3, where the mode's c is less likely by a factor of 0.8.
    greedy = [math.log(probability) for probability in (0.95, 0.9, 0.45, 0.3, 0.2)]
    mode = [math.log(probability) for probability in (0.95, 0.9, 0.36, 0.357, 0.353, 0.35)]
    traces = {
        (2, "beam", 1): Trace([*"abxy", ""], greedy, greedy, greedy),
        (2, "exact", 1): Trace([*"abcde", ""], mode),
    }
    records = [replace(each, trace=traces.get(each.key[1:])) for each in records]
    store_run(folder / "full", {NAME: corpus}, records, searches=Searches(beams=(1, 100), exact=(1,), budget=100))
    bare = [record(number, "beam", 4, ("x", -1.0), setup="bare") for number in range(1, 31)]
    sources = Corpus(sources=[f"plain {number}" for number in range(1, 31)])
    store_run(folder / "bare", {"bare": sources}, bare, searches=Searches(beams=(4,)))
    return write_report([str(folder / "full"), str(folder / "bare")], folder / "report").parent
