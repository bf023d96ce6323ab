import math

import jiwer
import numpy as np
import pytest
import sacrebleu

from distsearch.corpus import Corpus, Scoring, read_references
from distsearch.scoring import Scorer, uncertainties, uncertainty
from distsearch.scoring.doubts import tokenization_warning
from distsearch.scoring.tokenization import Retokenizer

OUTPUTS = ["The cat sat on the mat.", "", "A dog, a bone and a garden.", "It rains all day."]
REFERENCES = [
    ["The cat sat on a mat.", "Hello.", "A dog, a bone and the garden.", ""],
    ["On the mat sat the cat.", "Hi.", "One dog and a garden.", "It rains every day."],
]
RAGGED = [[*REFERENCES[0][:3], None], [None, None, *REFERENCES[1][2:]]]


def retokenize(output, source="", others=()):
    return Retokenizer([source, *others]).split(output, source)


@pytest.mark.parametrize(
    ("scoring", "theirs"),
    [
        (Scoring(), sacrebleu.BLEU()),
        (Scoring(bleu_tokenizer="char"), sacrebleu.BLEU(tokenize="char")),
        (Scoring(metric="chrf"), sacrebleu.CHRF()),
        (Scoring(metric="ter"), sacrebleu.TER()),
        (Scoring(target_lang="zho_Hans"), sacrebleu.BLEU(trg_lang="zh")),
        (Scoring(target_lang="zh_CN", bleu_tokenizer="intl"), sacrebleu.BLEU(tokenize="intl")),
    ],
)
@pytest.mark.parametrize("references", [REFERENCES, RAGGED])
def test_scores_and_signatures_equal_sacrebleu(scoring, theirs, references):
    scorer = Scorer(Corpus(sources=[""] * 4, references=references, scoring=scoring))
    assert scorer.measure(dict(enumerate(OUTPUTS, 1))).score == theirs.corpus_score(OUTPUTS, references).score
    assert scorer.signature == str(theirs.get_signature())
    third = theirs.corpus_score(OUTPUTS[2:3], [texts[2:3] for texts in references])
    assert scorer.measure({3: OUTPUTS[2]}).score == third.score


def test_the_bootstrap_agrees_with_sacrebleu():
    random = np.random.default_rng(1)
    references = [" ".join(map(str, random.integers(99, size=12))) for _ in range(200)]
    outputs = [" ".join(word if random.random() < 0.7 else "x" for word in text.split()) for text in references]
    samples = (
        Scorer(Corpus(sources=references, references=[references])).measure(dict(enumerate(outputs, 1))).resample()
    )
    theirs = sacrebleu.BLEU().corpus_score(outputs, [references], n_bootstrap=1000)
    assert np.ptp(np.percentile(samples, [2.5, 97.5])) / 2 == pytest.approx(theirs._ci, rel=0.12)


def test_exact_wer_equals_jiwer():
    random = np.random.default_rng(2)
    outputs, references = ([" ".join(random.choice([*"abcA"], random.integers(1, 9))) for _ in range(50)] for _ in "or")
    scorer = Scorer(Corpus(sources=outputs, references=[references]), "wer-exact")
    assert scorer.measure(dict(enumerate(outputs, 1))).score == pytest.approx(100 * jiwer.wer(references, outputs))


def test_wer_takes_the_closest_reference():
    scorer = Scorer(Corpus(sources=["", ""], references=[["a b c d", "x"], ["a b", None]]), "wer-exact")
    assert scorer.measure({1: "a", 2: "x"}).score == pytest.approx(100 / 3)


def test_gleu_draws_only_from_the_references_that_a_line_has():
    def gleu(references):
        return (
            Scorer(Corpus(sources=[""] * 4, references=references), "gleu").measure(dict(enumerate(OUTPUTS, 1))).score
        )

    assert gleu(RAGGED) == gleu([[*REFERENCES[0][:3], REFERENCES[1][3]], [*REFERENCES[0][:2], *REFERENCES[1][2:]]]) > 0


def test_gleu_worked_out_on_paper():
    # "x" and the n-grams that end in it are in the source but not the reference, so each order loses one.
    corpus = Corpus(sources=["a b c d e x"], references=[["a b c d e f g"]], scoring=Scoring(metric="gleu"))
    expected = 100 * math.exp(1 - 7 / 6) * (4 / 6 * 3 / 5 * 2 / 4 * 1 / 3) ** 0.25
    assert Scorer(corpus).measure({1: "a b c d e x"}).score == pytest.approx(expected)
    assert Scorer(corpus).measure({1: ""}).score == 0


def test_uncertainty_worked_out_on_paper():
    assert uncertainty(["a b c", "a  x c", ""]) == 2 * (1 + 3 + 3) / (2 * 6)
    assert uncertainty(["kitten", "sitting"], "char") == 2 * 3 / 13
    assert uncertainty(["", ""]) == 0
    assert uncertainties([["a b", "a", None], ["a c", None, None]]) == [0.5, None, None]


@pytest.mark.parametrize(
    ("files", "words", "characters"),
    [
        ("jfleg/test.ref?", 0.184302822735, 0.125311039689),
        ("conll14/test.ref?", 0.169719008167, 0.117762671051),
        ("wmt19/en-de*.ref", 0.607431878373, 0.427133526492),
    ],
)
def test_published_uncertainties(shared_data, files, words, characters):
    references = read_references([str(path) for path in shared_data.glob(files)])
    means = [np.mean(uncertainties(references, unit)) for unit in ("word", "char")]
    assert means == pytest.approx([words, characters], abs=5e-13)


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("I don't know, and he can't.", "I do n't know , and he ca n't ."),
        ("She said: \"It's John's (really)!\"", "She said : \" It 's John 's ( really ) ! \""),
        ("Mr. Li paid $1,200.50, e.g. at 10:30.", "Mr. Li paid $ 1,200.50 , e.g. at 10:30 ."),
        ("We cannot use well-known and/or kids' toys...", "We can not use well-known and/or kids ' toys ..."),
        ("Cats etc. eat <unk> etc.", "Cats etc. eat <unk> etc ."),
    ],
)
def test_retokenize(text, tokens):
    assert retokenize(text) == retokenize(tokens) == tokens


def test_retokenize_keeps_the_tokens_of_the_source():
    assert retokenize("I cannot use C++ here.", "I cannot uses C++ here .") == "I cannot use C++ here ."


@pytest.mark.parametrize(
    ("output", "source", "others", "tokens"),
    [
        ("A well-paid job.", "A well - paid jobs .", ["x-ray", "e-mail"], "A well - paid job ."),
        ("A well-paid job.", "A well-paid jobs .", ["x - ray", "e - mail"], "A well-paid job ."),
        ("A well-paid job.", "A well paid job .", ["An x - ray ."], "A well - paid job ."),
        ("A well-paid job.", "A well paid job .", ["An x-ray ."], "A well-paid job ."),
        ("COVID-19 and/or flu", "", ["x - ray , his / her"], "COVID-19 and / or flu"),
        ("Use C++, everyday.", "Use C++ every day .", [], "Use C++ , everyday ."),
        ("In the U.S.", "At the U.S .", [], "In the U.S ."),
        ("他吃了10个ipad。", "他 吃 1 0 个 ipad 。", [], "他 吃 了 1 0 个 ipad 。"),
    ],
)
def test_retokenize_follows_the_splitting_of_the_sources(output, source, others, tokens):
    assert retokenize(output, source, others) == tokens


def test_a_warning_only_where_tokenisation_plainly_differs():
    plain, split = ["Yes, we do.", "Why not?"], ["Yes , we do .", "Why not ?"]
    assert "--retokenize" in tokenization_warning(plain, split)
    assert "detokenise" in tokenization_warning(split, plain)
    assert not any(tokenization_warning(*pair) for pair in [(plain, plain), (split, split), ([""], split)])
