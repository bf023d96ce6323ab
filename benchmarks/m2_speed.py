"""M2 scoring against the official procedure taken literally, and on outputs that repeat themselves.

    python -m benchmarks.m2_speed GOLD.m2 OUTPUTS

The official scorer is Python 2. Its stand-in is the step-by-step version that the tests compare with.
"""

import argparse
import time

from distsearch.corpus import parse_m2, read_lines
from distsearch.scoring.m2.lattice import Lattice
from distsearch.scoring.m2.linear import LinearSearch
from distsearch.scoring.m2.maxmatch import compare, count_edits
from tests.scoring import m2_by_the_letter


def annotations(sentence):
    return [golds for _, golds in sorted(sentence.edits.items())] or [[]]


def timed(work):
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def whole_test_set(pairs):
    ours, fast = timed(lambda: [list(count_edits(*pair).by_annotator.values()) for pair in pairs])
    literal, slow = timed(
        lambda: [m2_by_the_letter.counts(gold.source.split(), text.split(), annotations(gold)) for gold, text in pairs]
    )
    same = sum(a == b for a, b in zip(ours, literal, strict=True))
    print(f"test set: {fast:.2f} s, literal {slow:.2f} s, ratio {slow / fast:.1f}; same counts {same}/{len(pairs)}")


def repeated_phrases(pairs):
    for words in (1, 3, 6, None):
        seconds = []
        for gold, text in pairs:
            tokens = text.split()
            output = " ".join(tokens + tokens[-words:] * 60 if words else tokens * 60)
            seconds.append(timed(lambda gold=gold, output=output: count_edits(gold, output))[1])
        phrase = f"last {words} words" if words else "whole sentence"
        print(f"{phrase} 60 times: mean {sum(seconds) / len(seconds):.2f} s, worst {max(seconds):.2f} s a sentence")


def linear_agreement(pairs):
    """How often the linear search gives the official counts, on repetition short enough for both."""
    same = total = 0
    for gold, text in pairs:
        tokens = text.split() + text.split()[-3:] * 10
        listed = count_edits(gold, " ".join(tokens))
        if not listed.linear:
            lattice = Lattice(gold.source.split(), tokens)
            linear = [compare(lattice, LinearSearch(lattice).proposed(golds), golds) for golds in annotations(gold)]
            same, total = same + (linear == list(listed.by_annotator.values())), total + 1
    print(f"linear search, last 3 words 10 times: same counts {same}/{total}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gold")
    parser.add_argument("outputs")
    arguments = parser.parse_args()
    golds = parse_m2(read_lines(f"text:{arguments.gold}"))
    sentences = list(zip(golds, read_lines(arguments.outputs), strict=True))
    whole_test_set(sentences)
    repeated_phrases(sentences[::50])
    linear_agreement(sentences)
