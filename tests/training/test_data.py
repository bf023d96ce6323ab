"""Recipes, filters, fractions and batches. Nothing is trained here."""

import gzip
import re
from collections import Counter

import pytest

from distsearch.corpus import read_lines, stream_lines
from distsearch.models.text.codec import TextCodec
from distsearch.records import Decoding, UserError
from distsearch.training.batches import IGNORED, Batches
from distsearch.training.pairs import TokenPairs, _language_check, prepare, survey
from distsearch.training.recipe import Recipe, TrainingStage, load_recipe
from tests.checkpoints import EOS, PAD, WORDS, random_model, word_tokenizer
from tests.services import ROOT


@pytest.fixture
def prepared(tmp_path):
    model = random_model("t5")
    codec = TextCodec(word_tokenizer(), model.config, model.generation_config, Decoding(prompt="h h h "))

    def prepare_pairs(pairs, seed=0, dev=True, **keys):
        files = {}
        for name, side in zip(("source", "target"), zip(*pairs, strict=True), strict=True):
            (tmp_path / name).write_text("".join(f"{line}\n" for line in side))
            files[name] = files[f"dev_{name}" if dev else name] = str(tmp_path / name)
        stage = TrainingStage(**files, **keys)
        counts = prepare(stage, survey(stage).pairs, codec, seed, tmp_path)
        stored = TokenPairs(tmp_path / "train")
        return counts, [stored[number] for number in range(len(stored))]

    return prepare_pairs


def numbered(count):
    return [(text := " ".join(WORDS[int(digit)] for digit in f"{number:o}"), text) for number in range(count)]


def test_each_filter_counts_what_it_drops(prepared):
    pairs = [("a b", "c"), (" ", "a"), ("a", ""), ("a " * 7, "a " * 7), ("a", "a b c d"), ("a", "a b c")]
    counts, kept = prepared(pairs, max_length=10, max_ratio=2)
    assert (counts.read, counts.pairs, counts.dropped) == (6, 2, {"blank": 2, "length": 1, "ratio": 1})
    assert kept == [([11, 11, 11, 4, 5, EOS], [6, EOS]), ([11, 11, 11, 4, EOS], [4, 5, 6, EOS])]


def test_language_identification():
    english, german = "The children are playing in the garden.", "Die Kinder spielen heute im Garten."
    passes = _language_check(["en", "de"])
    assert [passes(pair) for pair in ((english, german), (english, english), (german, german))] == [True, False, False]
    with pytest.raises(UserError, match="languages has 'english'"):
        _language_check(["english", "de"])


def test_fractions_are_nested_and_seeded_and_never_hold_a_development_pair(prepared, tmp_path):
    def chosen(fraction, seed=0):
        counts, kept = prepared(numbered(2000), seed, dev=False, fraction=fraction)
        assert counts.pairs + counts.held_out + counts.outside_fraction == 2000 and counts.held_out == 100
        return {tuple(target) for _, target in kept}

    small, half, whole = chosen(1 / 16), chosen(1 / 2), chosen(1)
    assert small < half < whole and 90 < len(small) < 150 and len(whole) == 1900
    assert small == chosen(1 / 16) != chosen(1 / 16, seed=1)
    dev = TokenPairs(tmp_path / "dev")
    assert not whole & {tuple(dev[number][1]) for number in range(len(dev))}


def test_an_epoch_has_each_pair_once_however_the_batches_are_split(prepared, tmp_path):
    prepared(numbered(96))
    whole, split = (
        Batches(TokenPairs(tmp_path / "train"), [PAD, 3], PAD, size=8, pieces=pieces, steps=24, seed=0)
        for pieces in (1, 3)
    )
    assert Counter(int(n) for step in range(12) for n in whole.numbers(step)) == Counter(range(96))
    assert whole.numbers(0).tolist() != whole.numbers(12).tolist()

    def targets(*batches):
        return sorted(row[row != IGNORED].tolist() for batch in batches for row in batch["labels"])

    assert targets(whole[5]) == targets(split[15], split[16], split[17])
    assert len(targets(*split.once(0, 2), *split.once(1, 2))) == 96
    inputs, labels = whole[0]["decoder_input_ids"][0], whole[0]["labels"][0]
    assert inputs[:2].tolist() == [PAD, 3] and labels[0] == IGNORED and inputs[2] == labels[1]


def test_a_stream_equals_the_whole_file_across_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr("distsearch.corpus.files._BLOCK_BYTES", 16)
    path = str(tmp_path / "text.gz")
    (tmp_path / "text.gz").write_bytes(gzip.compress(("\ufeff" + "süß\u2028ß\r\n\r\n" * 20 + "end").encode()))
    assert list(stream_lines(path)) == read_lines(path)


JOB = "output: out\nsource: a\ntarget: b\nsteps: 1e3\nstages:\n  - {}\n  - {source: c, steps: 5, fraction: 1/1024}\n"


def test_stages_inherit_from_the_top_and_flags_win(tmp_path):
    (tmp_path / "job.yaml").write_text(JOB)
    recipe = load_recipe(tmp_path / "job.yaml", patience=2)
    assert [(s.source, s.target, s.steps, s.fraction, s.patience) for s in recipe.stages] == [
        ([f"{tmp_path}/a"], [f"{tmp_path}/b"], 1000, 1, 2),
        ([f"{tmp_path}/c"], [f"{tmp_path}/b"], 5, 1 / 1024, 2),
    ]
    first = recipe.stages[0]
    assert (recipe.preset, recipe.vocabulary, recipe.dropout) == ("paper", 32_000, 0.1)
    assert (first.batch_size, first.optimizer, first.label_smoothing) == (256, "lamb", 0)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("steps: 1e3", "stpes: 1", "unknown key stpes; did you mean steps?"),
        ("{}", "{prompt: x}", "stages.0.prompt is in the wrong place; it belongs at the top"),
        ("target: b\n", "", "stage 1: target is missing"),
        ("source: c", "source: [c, d]", "stage 2: source and target name unequal numbers"),
        ("1/1024", "3/2", "stages.1.fraction is wrong"),
        ("steps: 1e3", "from: org/name\npreset: small", "preset is for training from scratch"),
        ("output: out", "output: s3://a/b", "trained in a folder"),
    ],
)
def test_a_mistake_gets_one_line(tmp_path, old, new, message):
    (tmp_path / "job.yaml").write_text(JOB.replace(old, new))
    with pytest.raises(UserError, match=re.escape(message)):
        load_recipe(tmp_path / "job.yaml")


def test_every_key_is_documented():
    documented = set(re.findall(r"^\| `(\w+)` \|", (ROOT / "docs/training.md").read_text(), re.MULTILINE))
    assert documented >= {field.alias or name for name, field in Recipe.model_fields.items()}
