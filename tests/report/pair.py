"""Two setups on one test set, with beams 1, 4 and 10, exact lists, draws and MBR. The texts are model-written."""

from dataclasses import replace

from distsearch.corpus import Corpus
from distsearch.records import Decoding, Searches, Trace
from tests.analysis.made import record
from tests.stored import store_run

FIRST, SECOND = "first", "a-second-system-with-a-long-name@the_test_set_of_2026"
LINES = range(1, 25)
UNKNOWN, HALF_KNOWN, TRACED = 17, 18, 3  # lines on which all beams, some beams or no beams are unknown
SEARCHES = Searches(beams=(1, 4, 10), exact=(1, 5), draws=4, mbr=True, budget=100)


def reference(line):
    return f"der 😀 Zug {'x' * line} fährt um acht Uhr ab"


CORPUS = Corpus(
    sources=[f"the train {'x' * line} leaves at {17 if line == 5 else 'eight'}" for line in LINES],
    references=[[reference(line) for line in LINES], [reference(line)[: -(line % 7) - 1] for line in LINES]],
)


def text(setup, search, line):
    """Beam 1 and draws lose words, and so does all of the second setup. Beam 4 has the mode on all lines but two."""
    if line == UNKNOWN and search != "draws":
        search = "exact"
    lost = {"beam 1": 3, "beam 4": line in (1, 2), "draws": 4}.get(search, 0) + 2 * (setup == SECOND)
    return " ".join(reference(line).split()[: 9 - lost])


def _records(setup, line):
    def found(search):
        return text(setup, search, line), len(text(setup, search, line).split()) - 12.0

    beams = [record(line, "beam", size, found(f"beam {size}"), setup=setup) for size in SEARCHES.beams]
    status = "budget" if line in (UNKNOWN, HALF_KNOWN) else "proven"
    mode = record(line, "exact", 1, found("exact"), setup=setup, status=status)
    if line == TRACED:  # beam 1 drops the mode's seventh token
        tokens = ["der", "😀", "Zug", "xxx", "fährt", "um", "ac", "ht", "Uhr", "ab", ""]
        mode = replace(mode, trace=Trace(tokens, [-0.1] * 6 + [-2.0] * 5))
        beams[0] = replace(beams[0], trace=Trace(None, None, [-0.1] * 6 + [-1.5], [-0.1] * 7))
    # This list never has the budget for its later entries, but its first is as sure as the mode.
    longer = replace(mode, size=5, status="budget", floor=None, bound=-1.0, trace=None)
    draws, mbr = (record(line, search, 4, found(search), setup=setup) for search in ("draws", "mbr"))
    sampled = (replace(each, hypotheses=(replace(each.hypotheses[0], count=4),)) for each in (draws, mbr))
    return [*beams, mode, longer, *sampled]


def write_pair(folder):
    records = [each for setup in (FIRST, SECOND) for line in LINES for each in _records(setup, line)]
    settings = {"searches": SEARCHES, "decoding": Decoding(temperature=0.7), "main_beam": 4}
    store_run(folder, dict.fromkeys([FIRST, SECOND], CORPUS), records, source_name="data/trains.en", **settings)
    return str(folder)
