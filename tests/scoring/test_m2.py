import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from distsearch.corpus import Corpus, Edit, M2Sentence, Scoring, read_corpus, read_lines
from distsearch.records import UserError
from distsearch.scoring import Scorer
from distsearch.scoring.m2 import listed
from distsearch.scoring.m2.maxmatch import Candidates, EditCounts, choose_annotators, count_edits
from tests.scoring import m2_by_the_letter

TOKENS = st.lists(st.sampled_from("abc"), max_size=6)


@st.composite
def annotated(draw):
    source, output, golds = draw(TOKENS), draw(TOKENS), []
    for start in sorted(draw(st.lists(st.integers(0, len(source)), max_size=4))):
        end = min(len(source), start + draw(st.sampled_from([0, 0, 1, 2, 3])))
        corrections = st.lists(st.sampled_from("abc"), max_size=2).map(" ".join)
        golds.append(Edit(start, end, tuple(draw(st.lists(corrections, min_size=1, max_size=2)))))
    return source, output, golds


@settings(max_examples=600)
@given(annotated())
def test_counts_equal_the_literal_procedure(case):
    source, output, golds = case
    ours = count_edits(M2Sentence(" ".join(source), {0: golds, 1: golds[1:]}), " ".join(output))
    assert list(ours.by_annotator.values()) == m2_by_the_letter.counts(source, output, [golds, golds[1:]])


@pytest.mark.parametrize("arc_limit", [listed.MAX_ARCS, 0], ids=["listed", "linear"])
def test_every_sentence_has_the_official_counts(shared_data, monkeypatch, arc_limit):
    monkeypatch.setattr(listed, "MAX_ARCS", arc_limit)
    scorer = Scorer(read_corpus(f"{shared_data}/conll14/official.m2"))
    outputs = read_lines(f"{shared_data}/conll14/amu.hyp")
    chosen = choose_annotators([scorer.metric.statistics(index, [text])[0] for index, text in enumerate(outputs)])
    table = (shared_data / "conll14/amu.official-counts.tsv").read_text().splitlines()[1:]
    assert [(who, *counts) for who, counts in chosen] == [tuple(map(int, row.split()[1:])) for row in table]


def test_a_phrase_repeated_60_times_is_one_wrong_edit():
    source = "Yesterday she go to the market and buy some fruit for the whole family ."
    sentence = M2Sentence(source, {0: [Edit(2, 3, ("went",)), Edit(7, 8, ("bought",))]})
    output = source.replace("go", "went").removesuffix(".") + "family " * 60 + "."
    assert count_edits(sentence, output) == Candidates({0: EditCounts(1, 2, 2)})
    output = source.replace("go", "went").removesuffix(".") + "for the whole family " * 60 + "."
    assert count_edits(sentence, output) == Candidates({0: EditCounts(1, 2, 2)}, linear=True)


def test_the_annotator_is_chosen_for_the_running_total():
    hard = Candidates({0: EditCounts(0, 1, 0), 1: EditCounts(1, 1, 30)})
    assert choose_annotators([hard])[-1][0] == 1
    assert choose_annotators([Candidates({0: EditCounts(9, 9, 9)}), hard])[-1][0] == 0


def scorer_of(*m2):
    return Scorer(Corpus(sources=[""], references=[[""]], m2=list(m2), scoring=Scoring(metric="m2")))


@pytest.mark.parametrize(("output", "score"), [("a b", 0), ("x b", 100 * 1.25 * 0.5 / 0.75), ("x y", 100), ("", 0)])
def test_f_scores(output, score):
    scorer = scorer_of("S a b", "A 0 1|||T|||x|||REQUIRED|||-NONE-|||0", "A 1 2|||T|||y|||REQUIRED|||-NONE-|||0")
    assert scorer.measure({1: output}).score == pytest.approx(score)


def test_nothing_to_fix_and_nothing_proposed_is_perfect():
    assert scorer_of("S a b").measure({1: "a b"}).score == 100


def test_the_size_limit():
    with pytest.raises(UserError, match="line 1 compares 2 tokens with 5,001, but M2"):
        scorer_of("S a b").measure({1: "a " * 5001})
