"""A probability's first text and its list of choices, against enumeration."""

import math
from dataclasses import replace

import pytest

from distsearch.constraints.constraint import Pattern
from distsearch.records import Decoding
from distsearch.search.objectives import probability
from tests.search.cases import sitting, truth_of
from tests.search.synthetic import SlotReader, World, assert_bounds_hold, continuations, engine_for, run, tasks_for


def search(world, decoding, budget=10**6, **machine):
    engine = engine_for(world, decoding, **{"slots": 5000, "batch_size": 32} | machine)
    return run(engine, tasks_for(["1"], probability=True, budget=budget))[1, "probability", 1], engine.counters.rows


def forced(world, token_ids):
    logprob = 0.0
    for end in range(len(token_ids)):
        logprob = dict(continuations(world, "1", token_ids[:end], logprob))[token_ids[: end + 1]]
    return logprob


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("budget", [1, 10**6])
def test_choices_that_are_all_less_likely_than_the_tolerance_are_all_listed_in_their_true_order(seed, budget):
    world = World(seed=seed, vocabulary=30, max_length=5, spread=3.0)
    choices = [f"{a} {b} {a + b}" for a in range(1, 10) for b in range(1, 9)]
    record, rows = search(world, Decoding(choices=tuple(choices), tolerance=0.05), budget, window=2)
    truth = {text: forced(world, world.encode_output("1", text)) for text in choices}
    assert {found.text: found.logprob for found in record.hypotheses} == pytest.approx(truth, abs=1e-4)
    assert record.mass == pytest.approx(sum(map(math.exp, truth.values())), rel=1e-4) and record.mass < 0.05
    assert (record.status, record.proven > 0) == (("proven", True) if budget > 1 else ("budget", False))
    assert rows < 1.2 * (1 + 9 + 2 * len(choices))  # the choices' distinct prefixes


class Spacious(World):
    """Its upper tokens write nothing, so each text has countless tokenisations."""

    def decode(self, token_ids):
        return super().decode([token for token in token_ids if token < 5])

    def spelling(self, context):
        usual, silent = super().spelling(context), dict.fromkeys(range(5, self.vocabulary), b" ")
        return replace(usual, first=usual.later | silent, later=usual.later | silent)


class Unwilling(SlotReader):
    def step(self, rows):
        logits = super().step(rows)
        logits[:, 1:] -= 4
        return logits


LONG = ("1 2 3 4 1 2 3 4", "4 3 2 1 4 3 2 1", "1 1 1 1 2 2 2 2")


@pytest.mark.parametrize(("reader", "bounds_are_close"), [(Unwilling, True), (SlotReader, False)])
def test_it_gives_up_soon_on_long_unlikely_choices_and_lists_them_as_uncertain(reader, bounds_are_close):
    world = Spacious(vocabulary=12, max_length=40, spread=1.0)
    record, rows = search(world, Decoding(choices=LONG), 30_000, reader=reader)
    assert (record.status, record.proven, record.budget) == ("budget", 0, 30_000)
    assert sorted(found.text for found in record.hypotheses) == sorted(LONG)
    assert record.floor_estimate > 30_000 and rows < 1500
    assert (record.mass_bound <= 0.001) == bounds_are_close


def test_a_larger_budget_buys_a_proof_that_a_smaller_one_gave_up(monkeypatch):
    monkeypatch.setattr(probability, "LEAST_STATES", 10)
    monkeypatch.setattr(probability, "MOST_STATES", 0)
    world = Spacious(vocabulary=7, max_length=13, spread=1.0)
    machine = {"decoding": Decoding(choices=LONG), "reader": Unwilling}
    first, saved, _ = sitting((), world, machine, probability=True, budget=1_000)
    later, saved, _ = sitting(saved, world, machine, probability=True)
    first, later = first["probability", 1], later["probability", 1]
    assert (first.status, later.status, saved) == ("budget", "proven", ())
    assert first.states < first.floor_estimate < 1.5 * later.states and first.states < first.budget


@pytest.mark.parametrize("decoding", [Decoding(choices=LONG[:1]), Decoding(pattern=LONG[0])])
def test_the_only_text_that_can_match_needs_no_lead(decoding):
    record, _ = search(Spacious(vocabulary=12, max_length=40, spread=1.0), decoding, reader=Unwilling)
    assert (record.status, record.proven, len(record.hypotheses)) == ("proven", 1, 1)
    assert record.mass < 1e-6 * record.mass_bound


def test_probabilities_that_underflow_prove_no_rank():
    class Hostile(SlotReader):
        def step(self, rows):
            logits = super().step(rows)
            logits[:, 1:] -= 900
            return logits

    world = World(vocabulary=4, max_length=6)
    cut_short, whole = (search(world, Decoding(min_length=3), budget, reader=Hostile)[0] for budget in (9, 10**6))
    assert cut_short.hypotheses and (cut_short.status, cut_short.proven) == ("budget", 0)
    assert whole.status == "budget" or whole.states == sum(3**depth for depth in range(6))


@pytest.mark.parametrize("seed", range(6))
def test_texts_that_were_forgotten_for_room_leave_no_false_rank(seed, monkeypatch):
    monkeypatch.setattr(probability, "MAX_TEXTS", 4)
    world = Spacious(seed=seed, vocabulary=8, max_length=4, spread=0.5)
    record, _ = search(world, Decoding(min_length=3))
    sums = {}
    for token_ids, logprob in truth_of(world, "1", 3, 4).outputs.items():
        sums[world.decode(token_ids)] = sums.get(world.decode(token_ids), 0) + math.exp(logprob)
    certain = [found.text for found in record.hypotheses[: record.proven]]
    assert certain == sorted(sums, key=sums.get, reverse=True)[: record.proven]
    assert record.mass <= sum(sums.values()) * 1.0001 <= record.mass_bound * 1.0002
    listed = {found.text: math.exp(found.logprob) for found in record.hypotheses}
    assert max(true - listed.get(text, 0) for text, true in sums.items()) <= record.text_gap


def test_ends_past_the_listed_ones_count_against_a_rank():
    """All 300 stop tokens end the same text, so the 100 that are listed hold only a third of it."""

    class Even(SlotReader):
        def step(self, rows):
            logits = super().step(rows) * 0
            logits[rows[4] == 0, 300] = math.log(250)
            logits[rows[4] == 1, 0] = 30
            return logits

    record, _ = search(World(vocabulary=301, stops=300, max_length=2), Decoding(), reader=Even)
    assert [found.text for found in record.hypotheses] == ["300", ""]  # at 250 to 100, where the truth is 250 to 300
    assert (record.status, record.proven) == ("budget", 0)
    assert record.mass_bound - record.mass < 1e-3 and record.text_gap == pytest.approx(200 / 550, abs=1e-3)


def test_a_wide_pattern_of_unlikely_texts_goes_on_until_its_first_is_certain():
    world, decoding = World(vocabulary=6, max_length=6, spread=3.0), Decoding(min_length=6, tolerance=0.9)
    saved = ()
    for budget in (2, 6, 10**6):
        records, saved, _ = sitting(saved, world, {"decoding": decoding}, probability=True, budget=budget)
        assert_bounds_hold(record := records["probability", 1], truth_of(world, "1", 6, 6), world.decode, 0.9)
    assert record.status == "proven" and record.states < 5**5


@pytest.mark.parametrize(
    ("pattern", "texts"),
    [
        ("a|ab| é ", {"a", "ab", "é"}),
        ("(?i)no[.!]?", {no + end for no in ("no", "nO", "No", "NO") for end in ("", ".", "!")}),
        (r"\d{1}x?", None),
        ("[0-9]{3}", {f"{number:03}" for number in range(1000)}),
        ("a*b", None),
        ("a?", {"a", ""}),
    ],
)
def test_a_constraint_knows_its_texts_if_they_are_few(pattern, texts):
    assert Pattern(pattern).texts == texts
