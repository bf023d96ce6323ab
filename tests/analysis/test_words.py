"""Rare words and attention, on cases worked out by hand."""

from dataclasses import replace

import pytest
from pytest import approx

from distsearch.analysis.attention import Agreement, merge
from distsearch.analysis.rare_words import precisions
from distsearch.analysis.results import Missing
from distsearch.corpus.links import parse_links
from distsearch.corpus.words import count_words, words_of
from distsearch.records import Attention
from distsearch.runs.annotations import Annotations
from tests.analysis.made import record


def test_words():
    text = " „Don't,“ he said: 1,000.50 $ (हिंदी)\u00a0... "
    assert words_of(text, False) == text.split()
    assert "|".join(words_of(text, True)) == "„|Don't|,|“|he|said|:|1,000.50|$|(|हिंदी|)|.|.|."


@pytest.mark.parametrize(("split", "counts"), [(True, [3, 1, 2, 0]), (False, [1, 1, 0, 0])])
def test_frequencies(tmp_path, split, counts):
    (tmp_path / "train").write_bytes("\ufeffcat Cat cat.\r\n\r\n(cat).".encode())
    assert list(count_words(str(tmp_path / "train"), ["cat", "Cat", ".", "dog"], split).values()) == counts


def test_precision_clips_by_the_reference_and_averages_over_links():
    source, output, reference = ["s0", "s1", "s2", "s3"], ["x", "x", "y", "z"], ["x", "y", "y"]
    links = parse_links("0-0 1-1 1-2 3-3")
    assert precisions(source, output, [reference], links) == [1 / 2, (1 / 2 + 1) / 2, None, 0]
    assert precisions(source, output, [reference, ["x", "z"]], links) == [1 / 2, 3 / 4, None, 1]


# The source "abcd e" is a prompt token, ab, cd, e and EOS. The output "x yz w" is x, y, z, w and EOS.
FIRST_LAYER = [
    [0.1, 0.25, 0.25, 0.4, 0.0],
    [0.0, 0.1, 0.1, 0.8, 0.0],
    [0.2, 0.3, 0.1, 0.2, 0.2],
    [0.0, 1.0, 0.0, 0.0, 0.0],
    [0.0, 0.0, 0.0, 0.0, 1.0],
]
ATTENTION = Attention(
    source_spans=[(0, 0), (0, 2), (2, 4), (5, 6), (0, 0)],
    output_spans=[(0, 1), (2, 3), (3, 4), (5, 6), (0, 0)],
    weights=[FIRST_LAYER, [[0.0, 0.0, 0.0, 0.25, 0.75]] * 5],
)


def test_source_subwords_add_up_and_output_subwords_average():
    merged = merge(ATTENTION, [(0, 4), (5, 6)], [(0, 1), (2, 4), (5, 6)])
    assert merged[0].tolist() == [approx([0.5, 0.4]), approx([0.3, 0.5]), approx([1, 0])]
    shared = merge(ATTENTION, [(0, 3), (3, 4)], [(0, 1)])  # the token cd covers two words
    assert shared[0, 0].tolist() == approx([0.375, 0.125])


def test_match_and_mass_by_layer():
    found = replace(record(1, "attention", 4, ("x yz w", -1.0), source="abcd e"), attention=ATTENTION)
    agreement = Agreement(Annotations(links={1: ("x yz w", "0-0 1-1"), 2: ("another output", "0-0")}))
    with pytest.raises(Missing):
        list(agreement.by_layer())
    agreement.add(found)
    agreement.add(replace(found, line=2))
    counts = {"words": 2, "sentences": 1}
    assert list(agreement.by_layer()) == [
        approx({"layer": 1, "match": 1, "mass": (0.5 + 0.5) / 2, "on_source": (0.9 + 0.8) / 2, **counts}),
        approx({"layer": 2, "match": 1 / 2, "mass": 0.25 / 2, "on_source": 0.25, **counts}),
    ]
    cells = [(c["output_word"], c["source_word"], c["attention"], c["linked"]) for c in agreement.examples()]
    assert cells[2:4] == [("yz", "abcd", approx(0.3), 0), ("yz", "e", approx(0.5), 1)]
