"""The accuracy of each way to choose a label, and the probability that lies in other tokenisations.

python jobs/banking77/summarise.py runs/banking77 runs/banking77-texts/intents.txt
"""

import math
import statistics
import sys
from collections import defaultdict
from pathlib import Path

import distsearch


def label(record):
    return record["hypotheses"][0]["text"].strip()


def other_tokenisations(mode, bounds):
    """The least and the most of the mode's label's probability that its other tokenisations hold."""
    found = next(math.exp(text["logprob"]) for text in bounds["hypotheses"] if text["text"] == label(mode))
    return [max(0, 1 - mode["mass"] / whole) for whole in (found, found + bounds["mass_bound"] - bounds["mass"])]


def main(run, intents_file):
    intents = Path(intents_file).read_text("utf-8").split("\n")
    setups = defaultdict(lambda: defaultdict(dict))
    for record in distsearch.read_run(run).to_pylist():
        setups[record["setup"]][record["search"]][record["line"]] = record
    for setup, searches in setups.items():
        modes = searches["exact"]
        print(f"{setup}: {len(modes)} questions, the mode's median probability {median(modes, 'mass'):.2g}")
        for search, records in searches.items():
            right = statistics.fmean(label(record) == intents[line - 1] for line, record in records.items())
            differs = statistics.fmean(label(record) != label(modes[line]) for line, record in records.items())
            unproven = sum(record["status"] == "budget" for record in records.values())
            print(
                f"  {search:<12} accuracy {right:.1%}, differs from the mode {differs:.1%}, "
                f"median states {median(records, 'states'):.0f}, unproven {unproven}"
            )
        if bounds := searches.get("probability"):
            least, most = zip(*(other_tokenisations(modes[line], bounds[line]) for line in bounds), strict=True)
            print(f"  any label's probability: median {median(bounds, 'mass'):.1%}")
            print(f"  in other tokenisations: mean {statistics.fmean(least):.2%} to {statistics.fmean(most):.2%}")
            print(f"  the same, for the question with the most: {max(least):.2%} to {max(most):.2%}")


def median(records, column):
    return statistics.median(record[column] for record in records.values())


if __name__ == "__main__":
    main(*sys.argv[1:])
