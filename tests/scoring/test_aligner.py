import random

import pytest

from distsearch.corpus import read_lines
from distsearch.corpus.links import parse_links
from distsearch.scoring.aligner import align, grow_diag, grow_diag_final_and
from tests.scoring.gold_links import error_rate, published


def test_grow_diag_final_and_on_a_case_worked_by_hand():
    forward, reverse = parse_links("0-0 1-1 1-2 5-5 0-7"), parse_links("0-0 1-1 0-1 2-3 5-8 7-9")
    # 1-2 grows from 1-1, and 2-3 from that. 0-1 joins two taken words. 0-7 and 5-8 are far off, with one word taken.
    assert grow_diag(forward, reverse) == parse_links("0-0 1-1 1-2 2-3")
    assert grow_diag_final_and(forward, reverse) == parse_links("0-0 1-1 1-2 2-3 5-5 7-9")


@pytest.mark.parametrize(("pair", "final", "union"), [("en-fr", 0.120852, 0.195181), ("ro-en", 0.322034, 0.349377)])
def test_joining_fast_aligns_directions(shared_data, pair, final, union):
    """The published links grow by a stricter rule than Koehn's, so ours are not equal to them."""
    folder = shared_data / "alignment"
    directions = list(zip(published(folder, pair, "forward"), published(folder, pair, "reverse"), strict=True))
    for name, rate in (("grow-diagonal-final", final), ("union", union)):
        assert error_rate(folder, pair, published(folder, pair, name)) == pytest.approx(rate, abs=5e-7)
    joined = [grow_diag_final_and(*both) for both in directions]
    assert error_rate(folder, pair, joined) < union
    for (forward, reverse), links in zip(directions, joined, strict=True):
        assert forward & reverse <= links <= forward | reverse
        for source, output in (forward | reverse) - links:
            assert any(source == taken[0] or output == taken[1] for taken in links)


def test_a_cipher_with_swapped_words_is_aligned():
    chance = random.Random(0)
    sources = [[f"s{word}" for word in chance.sample(range(12), 4)] for _ in range(150)]
    pairs = [(words, [words[place].replace("s", "T") for place in (0, 2, 1, 3)]) for words in sources]
    found = align([pairs[0], ([], ["x"]), (["x"], []), pairs[0], pairs[1]], pairs)
    swapped = parse_links("0-0 1-2 2-1 3-3")
    assert found == [swapped, set(), set(), swapped, swapped]
    assert align([(["x"], [])]) == [set()]


def test_our_links_against_the_gold(shared_data):
    """Trained on these 447 pairs alone. Links along the diagonal would err on about half."""
    folder = shared_data / "alignment"
    sides = ([line.split() for line in read_lines(str(folder / f"en-fr.{side}"))] for side in ("src", "tgt"))
    assert error_rate(folder, "en-fr", align(list(zip(*sides, strict=True)))) < 0.3
