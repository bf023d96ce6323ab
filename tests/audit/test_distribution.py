"""`verify` on constraints, open-ended outputs, probabilities, draws and MBR: honest runs, and planted faults."""

import math
from dataclasses import replace
from functools import cache
from itertools import product

import pytest
import torch
import transformers

from distsearch.audit.prospects import Prospects
from distsearch.audit.sieve import sift
from distsearch.audit.space import SearchSpace
from distsearch.constraints.constraint import Pattern
from distsearch.models.text.codec import TextCodec
from distsearch.models.text.ensemble_codec import EnsembleCodec
from distsearch.models.weights.loading import load_text_side
from distsearch.records import Decoding, Hypothesis
from distsearch.runs.checkpoints import fetch_model
from distsearch.runs.reader import Run
from tests import unusual
from tests.audit.forgery import changed, copy_with, relisted, verify, with_results
from tests.checkpoints import EOS, save_checkpoint
from tests.models.reference import forced_logprob
from tests.searched import searched_run

LISTS = dict(beams=[3], exact=[5, 6])
RUNS = {
    "free": LISTS | dict(draws=[16], mbr=True, probability=True, max_length=3),
    "choices": LISTS | dict(choices=["aé", "ab", "é", "c a"], probability=True, tolerance=0),
    "open": LISTS | dict(open_ended=True, draws=[16], lengths=[2, 3], max_length=3),
    "rare": dict(choices=["ccccccccc"], probability=True, tolerance=0, max_length=10, beams=[], exact=[]),
    "loose": dict(choices=["aé", "ab", "é"], probability=True, tolerance=0.5, beams=[], exact=[]),
    "spent": dict(pattern="[abé]+", probability=True, tolerance=0, budget=6, beams=[], exact=[]),
}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return unusual.split_characters(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def honest(tmp_path_factory, model):
    return cache(lambda name: searched_run(tmp_path_factory.mktemp(name), model, lines="2-3", **RUNS[name]))


def assert_passes(uri):
    assert verify(uri) == {"checked": with_results(uri), "skipped": 0, "mismatches": [], "skip_reasons": {}}
    assert with_results(uri) >= 2


@pytest.mark.parametrize("name", RUNS)
def test_an_honest_run_passes_whole(name, honest):
    assert_passes(honest(name))


def two_models(folder):
    return [unusual.split_characters(folder / family, family) for family in ("llama", "gpt2")]


@pytest.mark.parametrize(
    ("save", "keys"),
    [
        (unusual.split_characters, dict(pattern="a.*", exact=[40], max_length=3)),  # broken bytes look like a match
        (unusual.split_characters, dict(pattern="{reference}é?", reference_logprobs=True)),
        (unusual.split_characters, dict(pattern="a[bé]*", open_ended=True, length_penalty=1.0, lengths=[3, 4])),
        (unusual.split_characters, dict(json_schema={"type": "boolean"}, max_length=3)),  # nothing matches
        (unusual.split_characters, dict(pattern="é+", dtype="bfloat16")),
        (unusual.split_characters, dict(pattern=r"(.)\1?(?<!b)", draws=[8], mbr=True)),
        (unusual.split_characters, dict(pattern=".*c", draws=[50], budget=9, exact=[])),  # fewer draws come
        (unusual.split_characters, dict(prompt="{source} ", open_ended=True, reference_logprobs=True, max_length=3)),
        (two_models, dict(choices=["é", "ab"])),
        (unusual.unforced_start, dict(choices=["a", "b c"])),
        (save_checkpoint, dict(draws=[20], mbr=True, temperature=2, epsilon=0.05, min_length=2, max_length=2)),
    ],
)
def test_other_search_spaces_raise_no_alarm(save, keys, tmp_path):
    assert_passes(searched_run(tmp_path, save(tmp_path / "model"), first=2, probability=True, **keys))


@pytest.mark.parametrize("pattern", ["é+a", "a?é{2}|b", "(?:ab|é)*?c", ".é", "[^a]b", "a é"])
def test_the_walk_prunes_no_prefix_of_a_match(pattern, model):
    codec = TextCodec(*load_text_side(model), Decoding(max_length=5))
    space = SearchSpace(codec, 1, 5, False, Prospects(Pattern(pattern)))
    prefixes = [ids for length in range(5) for ids in product(range(4, 14), repeat=length)]
    matches = [ids for ids in prefixes if space.holds((*ids, EOS))]
    assert any(9 in ids for ids in matches)  # the second byte of é, on its own
    needed = {ids[:length] for ids in matches for length in range(1, len(ids) + 1)}
    assert all(map(space.may_match, needed)) and not space.may_match((6, 6, 6))

    needed, sifted_out = needed | {(*ids, EOS) for ids in matches}, set()
    for prefix in {ids[:-1] for ids in needed}:
        logprobs = torch.zeros(14, dtype=torch.float64)
        sift(space, prefix, logprobs, 0)
        sifted_out |= {(*prefix, token) for token in logprobs.isinf().nonzero()[:, 0].tolist()}
    assert sifted_out and sifted_out.isdisjoint(needed)


@pytest.mark.download
@pytest.mark.parametrize("name", ["google-t5/t5-small", "distilbert/distilgpt2"])
def test_a_few_trials_sift_a_real_vocabulary_as_all_of_them_do(name):
    codec = TextCodec(*load_text_side(fetch_model(name).folder), Decoding())
    space = SearchSpace(codec, 1, 20, False, Prospects(Pattern("Gute Nacht|Grüße")))
    for prefix in ((), codec.encode_output("a", "Gr")[:-1]):
        logprobs = torch.zeros(max(codec.output_ids) + 1, dtype=torch.float64)
        assert sift(space, prefix, logprobs, 0) < len(logprobs) / 5
        tokens = codec.output_ids - set(codec.stop_ids)
        may_match = {token for token in tokens if space.may_match((*prefix, token))}
        assert may_match and may_match == {token for token in tokens if logprobs[token] == 0}


def test_a_stop_token_of_one_member_sifts_out_no_token_that_starts_like_it(model):
    a, ab = 4, 10
    tokenizer, config, generation = load_text_side(model)
    generation.eos_token_id = [EOS, a]
    members = [TextCodec(*load_text_side(model), Decoding()), TextCodec(tokenizer, config, generation, Decoding())]
    logprobs = torch.zeros(14, dtype=torch.float64)
    sift(SearchSpace(EnsembleCodec(members), 1, 5, False, Prospects(Pattern("ab"))), (), logprobs, 0)
    assert logprobs[[a, ab]].tolist() == [-math.inf, 0]


def with_probability(record, factors):
    """Some texts' probabilities are multiplied, and all that follows from them is mended."""
    logprobs = [output.logprob + math.log(factors.get(rank, 1)) for rank, output in enumerate(record.hypotheses)]
    outputs = [replace(output, logprob=new, score=new) for output, new in zip(record.hypotheses, logprobs, strict=True)]
    return with_texts(record, sorted(outputs, key=lambda output: -output.logprob))


def with_texts(record, outputs):
    forged = relisted(record, outputs)
    return replace(forged, mass_bound=forged.mass + (record.mass_bound - record.mass))


def only_text(record, rank):
    """As if the search had ended at the first text that it found."""
    return relisted(record, record.hypotheses[rank : rank + 1], proven=1)


def moved_between_texts(record, _):
    first, second = (math.exp(output.logprob) for output in record.hypotheses[:2])
    return with_probability(record, {0: 1 + 0.01 * second / first, 1: 0.99})


def without_the_best(record, others):
    six = others["exact", 6]
    return relisted(record, six.hypotheses[1:], bound=six.hypotheses[-1].score, floor=six.floor)


def without_split_characters(record, others):
    """As a mask would have it that knows only whole characters."""
    outputs = [output for output in record.hypotheses if 9 not in output.token_ids]
    assert len(outputs) < len(record.hypotheses)
    return relisted(record, outputs, status="budget", floor=None, proven=len(outputs), bound=outputs[-1].score)


def recounted(record, *changes):
    outputs = [replace(each, count=each.count + more) for each, more in zip(record.hypotheses, changes, strict=False)]
    return replace(record, hypotheses=(*outputs, *record.hypotheses[len(outputs) :]))


def one_draw_moved(record, _):
    counts = [output.count for output in record.hypotheses]
    changes = [-(rank == counts.index(max(counts))) + (rank == counts.index(1)) for rank in range(len(counts))]
    return recounted(record, *changes)


def cheaper(record, _):
    logprob = record.hypotheses[-1].logprob - 0.01
    return changed(record, -1, logprob=logprob, score=logprob)


EXACT, PROBABILITY, DRAWS, MBR = ("exact", 5), ("probability", 1), ("draws", 16), ("mbr", 16)


@pytest.mark.parametrize(
    ("name", "key", "plant", "reason"),
    [
        ("choices", ("beam", 3), lambda r, _: changed(r, 1, token_ids=(5, 4, EOS)), "outside the search space"),
        ("choices", EXACT, lambda r, _: changed(r, 1, token_ids=(4, 8, EOS)), "outside the search space"),
        ("choices", EXACT, without_the_best, "the list lacks"),
        ("choices", ("exact", 6), without_split_characters, "the list lacks"),
        ("choices", EXACT, lambda r, _: replace(r, floor=r.floor + 500), "its floor is"),
        ("choices", EXACT, lambda r, _: relisted(r, [], proven=0, bound=None, trace=None), "the list lacks"),
        ("free", EXACT, lambda r, _: changed(r, 1, token_ids=(4, 4, 4)), "outside the search space"),
        ("open", EXACT, lambda r, _: changed(r, 1, token_ids=(4, 4)), "outside the search space"),
        ("open", EXACT, lambda r, _: changed(r, 1, token_ids=(4, 4, 4, EOS)), "outside the search space"),
        ("open", ("length", 2), lambda r, _: changed(r, 0, token_ids=(4, 4)), "outside the search space"),
        ("open", ("length", 3), lambda r, _: relisted(r, [], proven=0, bound=None, trace=None), "the list lacks"),
        ("open", DRAWS, cheaper, "but the model gives"),
        ("free", DRAWS, lambda r, _: recounted(r, 1), "its counts sum to 17, not 16"),
        ("free", DRAWS, lambda r, _: changed(r, 0, count=None), "entry 1 was never drawn"),
        ("free", DRAWS, lambda r, _: changed(r, 1, token_ids=(0, EOS)), "outside the search space"),
        ("free", DRAWS, lambda r, _: relisted(r, r.hypotheses[::-1]), "not in order"),
        ("free", MBR, lambda r, _: changed(r, 0, score=r.hypotheses[0].score + 0.01), "its mean chrF is"),
        ("free", MBR, one_draw_moved, "its mean chrF is"),
        ("free", MBR, lambda r, _: relisted(r, r.hypotheses[::-1]), "not in order"),
        ("free", MBR, lambda r, _: changed(r, 0, logprob=r.hypotheses[0].logprob - 0.01), "but the model gives"),
        ("choices", PROBABILITY, lambda r, _: with_probability(r, {3: 1e-3}), "its tokens alone have"),
        ("choices", PROBABILITY, lambda r, _: with_probability(r, {0: 1.01}), "but a walk gives"),
        ("choices", PROBABILITY, lambda r, _: with_texts(replace(r, proven=1), r.hypotheses[1:]), "but a walk gives"),
        ("choices", PROBABILITY, moved_between_texts, "it gives '"),
        ("choices", PROBABILITY, lambda r, _: replace(r, mass=r.mass * 0.99), "the entries sum to"),
        ("choices", PROBABILITY, lambda r, _: replace(r, mass_bound=r.mass * 0.99), "no lower and upper bound"),
        ("choices", PROBABILITY, lambda r, _: replace(r, status="budget"), "it is marked budget"),
        ("choices", PROBABILITY, lambda r, _: with_texts(r, r.hypotheses[:1] * 2), "listed twice"),
        ("choices", PROBABILITY, lambda r, _: changed(r, 0, text=" ab"), "its tokens say"),
        ("choices", PROBABILITY, lambda r, _: changed(r, 0, token_ids=(5, EOS)), "outside the search space"),
        ("rare", PROBABILITY, lambda r, _: with_texts(r, []), "counts 1 entries as proven"),
        ("rare", PROBABILITY, lambda r, _: relisted(r, [], proven=0, mass_bound=0), "but a walk gives"),
        ("loose", PROBABILITY, lambda r, _: replace(r, proven=0), "no rank is certain"),
        ("loose", PROBABILITY, lambda r, _: replace(r, mass_bound=r.mass + 0.4), "counts rank 1 as proven"),
        ("loose", PROBABILITY, lambda r, _: only_text(r, 1), "but a walk gives"),
        ("loose", PROBABILITY, lambda r, _: only_text(r, 0), "lacks the choice"),
        ("rare", PROBABILITY, lambda r, _: with_probability(r, {0: 1.5}), "but a walk gives"),
        ("spent", PROBABILITY, lambda r, _: replace(r, status="proven"), "it is marked proven"),
        (
            "spent",
            PROBABILITY,
            lambda r, _: replace(r, status="proven", proven=1, mass_bound=r.mass, text_gap=0),
            "but a walk gives",
        ),
    ],
)
def test_a_planted_fault_is_found(name, key, plant, reason, honest, tmp_path):
    records = {record.key[2:]: record for record in Run(honest(name)).records(lines=[3])}
    (mismatch,) = verify(copy_with(honest(name), tmp_path, [plant(records[key], records)]))["mismatches"]
    assert (mismatch["line"], mismatch["search"], mismatch["size"]) == (3, *key)
    assert reason in mismatch["reason"]


def test_an_open_ended_output_has_no_factor_for_a_stop(honest, model, tmp_path):
    (record,) = Run(honest("open")).records(search="length", size=3, lines=[2])
    ids, plain = (4, 5, 6), transformers.AutoModelForCausalLM.from_pretrained(model)
    for scored, faults in ((ids, 0), ((*ids, EOS), 1)):
        logprob = forced_logprob(plain, [6], scored)
        beam = relisted(record, [Hypothesis("abc", ids, logprob, logprob)], search="beam", status="done", trace=None)
        assert len(verify(copy_with(honest("open"), tmp_path / str(faults), [beam]))["mismatches"]) == faults


def test_what_takes_too_long_is_skipped_and_never_passed(honest, tmp_path):
    records = [record for record in Run(honest("free")).records(lines=[2]) if record.search in ("mbr", "probability")]
    verdict = verify(copy_with(honest("free"), tmp_path, records), "--max-states", 0)
    assert (verdict["checked"], verdict["skipped"], len(verdict["skip_reasons"])) == (0, 2, 2)
