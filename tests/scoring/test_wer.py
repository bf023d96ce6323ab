"""The normalised WER, against jiwer and Whisper's normaliser in `transformers`. Sentences are model-written."""

import hashlib
import json

import jiwer
import pytest
import sacrebleu
from transformers.models.whisper.english_normalizer import EnglishTextNormalizer
from whisper_normalizer import english

from distsearch.corpus import Corpus, Scoring
from distsearch.records import UserError
from distsearch.scoring import Scorer
from tests.program import distsearch, write

REFERENCES = [
    "MISTER SMITH PAID TWENTY FIVE DOLLARS FOR THE GREY COLOUR",
    "THE CAUSE IS NOT KNOWN AND I DO NOT KNOW WHO WILL ASK",
    "WE ARE KIND OF LATE AND SORT OF TIRED",
    "SHE CAME ON THE THIRD OF MAY IN NINETEEN EIGHTY FOUR",
]
OUTPUTS = [
    " Mr. Smith paid $25 for the gray color.",
    " The because isn't known, um, and I dunno who'll ask. [music]",
    " We're kinda late and sorta tired!",
    " She came on the 3rd of March, in 1984.",
]


def wer(outputs, references, **scoring):
    scorer = Scorer(Corpus(sources=[""] * len(outputs), references=[references], scoring=Scoring(**scoring)), "wer")
    return scorer.measure(dict(enumerate(outputs, 1))).score, scorer.signature


def test_english_is_normalised_as_by_whisper():
    spellings = english.EnglishSpellingNormalizer().mapping
    # That of english.json in openai-whisper 20250625.
    assert hashlib.sha256(json.dumps(spellings, sort_keys=True).encode()).hexdigest().startswith("a9514fed7a5a462d")
    theirs = EnglishTextNormalizer(spellings)
    assert len(english.EnglishTextNormalizer().replacers.items() - theirs.replacers.items()) == 4
    expected = 100 * jiwer.wer(list(map(theirs, REFERENCES)), list(map(theirs, OUTPUTS)))
    assert wer(OUTPUTS, REFERENCES) == (pytest.approx(expected), "nrefs:1|norm:whisper-english|unit:word")
    assert wer(OUTPUTS[:1], REFERENCES[:1])[0] == 0 < expected < 30


@pytest.mark.parametrize(
    ("output", "reference", "expected", "settings"),
    [
        ("Er kommt neun.", "ER KOMMT UM NEUN", 25, "basic|unit:word"),  # in English, "um" would be a filler
        ("Die Straße ist schon, sagt er.", "DIE STRASSE IST SCHÖN SAGT ER", 100 / 6, "basic|unit:word"),
        ("Il a e\u0301te\u0301 (très) là !", "il a été très là", 0, "basic|unit:word"),
        ("यह किताब नया है।", "यह किताब नयी है", 25, "basic|unit:word"),  # only a vowel sign differs
        ("Işık İzmir'de açık değil.", "ışık izmir de açık değil", 0, "basic-turkic|unit:word"),
        ("今天 天气很好。", "今天天气不好", 100 / 6, "basic|unit:char+word"),
        ("我用 Python写代码", "我用python写程序", 100 / 3, "basic|unit:char+word"),
        ("コーヒをください。", "コーヒーをください", 100 / 9, "basic|unit:char+word"),
        ("กินขาว", "กินข้าว", 100 * jiwer.cer("กินข้าว", "กินขาว"), "basic|unit:char+word"),
        ("오늘 날씨가 좋다.", "오늘 날씨가 좋네", 100 / 3, "basic|unit:word"),
    ],
)
def test_other_languages_lose_only_case_and_punctuation(output, reference, expected, settings):
    assert wer([output], [reference]) == (pytest.approx(expected), f"nrefs:1|norm:{settings}")


def test_english_with_another_script_keeps_that_scripts_marks():
    assert wer([*REFERENCES, "नया"], [*REFERENCES, "नयी"])[0] > 0


@pytest.mark.parametrize(
    ("scoring", "expected"),
    [
        (dict(target_lang="eng_Latn"), 0),
        (dict(target_lang="en-GB"), 0),
        (dict(target_lang="de"), 25),
        (dict(target_lang="de", wer_normalizer="whisper-english"), 0),
    ],
)
def test_a_stated_language_decides_and_is_stored(scoring, expected):
    corpus = Corpus(sources=[""], references=[["er kommt um neun"]], scoring=Scoring(**scoring))
    stored = Corpus.from_json(corpus.to_json()).rescored(Scoring(metric="wer"))
    assert Scorer(stored).measure({1: "er kommt neun"}).score == expected


def test_a_number_that_python_cannot_convert_is_refused():
    with pytest.raises(UserError, match="line 1 has a number too long"):
        wer(["9" * 5000], ["nine"], target_lang="en")


def test_the_command_gives_both_rates_and_chrf_with_word_pairs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("hyp", *OUTPUTS), write("ref", *map(str.capitalize, REFERENCES)), write("ref2", *OUTPUTS[:2], "Late.", "May.")
    references = [text.capitalize() for text in REFERENCES]
    done = distsearch("score hyp --reference ref --metric wer --metric wer-exact --json")
    expected = [wer(OUTPUTS, REFERENCES)[0], 100 * jiwer.wer(references, OUTPUTS)]
    assert [each["score"] for each in done.objects] == pytest.approx(expected) and not done.err

    theirs = sacrebleu.CHRF(word_order=2)
    score = theirs.corpus_score(OUTPUTS, [references, [*OUTPUTS[:2], "Late.", "May."]]).score
    (found,) = distsearch("score hyp --reference ref --reference ref2 --metric chrf++ --json").objects
    assert (found["score"], found["signature"]) == (pytest.approx(score), str(theirs.get_signature()))


def test_one_audio_file_with_two_transcripts_is_doubted():
    def warnings(*sources):
        corpus = Corpus(sources=list(sources), references=[["a", "b"]], scoring=Scoring(target_lang="en"))
        return "".join(Scorer(corpus, "wer").warnings({1: "a b", 2: "a b"}))

    assert "2 line(s) name the same whole audio file" in warnings("talk.flac", "talk.flac")
    assert warnings("talk.flac#t=0,1", "talk.flac#t=1,2") == warnings("a.flac", "b.flac") == ""
