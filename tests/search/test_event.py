"""Events against enumeration, with `re`, an edit distance and `transformers`' warpers as the judges."""

import math
import random
import statistics
from dataclasses import replace

import pytest
import torch

from distsearch.records import Decoding
from distsearch.records.saved_walk import ResumableTask
from distsearch.runs.saved_walks import Question, decode, encode
from distsearch.search.device.sampler import ANY_TOKEN, Sampler
from distsearch.search.objectives import merge
from tests.search.events import ODD_PIECES, Case, TextWorld, all_draws, assert_event_holds, warped
from tests.search.synthetic import World, engine_for, run, tasks_for

PATTERNS = [
    *("aa", "^ab", "b$", "^$", "a b", r"\bab\b", r"\b(?:a|abb?)\b", r"a\b", r"\Bb", " b", "a ", r"^\s", r"a\s", "a."),
    *(r"(a|b)\1", "a(?!b)", "a(?= )", "(?=.*aa)(?=.*bb)", "^(?!.*b)", "(?<=a)b", "a++b", "(?m)b$", r"^a*\Z", "x", "a*"),
    *("é", "^é", "^.$", "[^ab ]", "<unk>a", "^<", r"\bé\b", "\ufffda", "(?i)AB", r"b\sa", r"\ba\w*\b"),
]
SAMPLERS = [
    {},
    {"open_ended": True},
    {"temperature": 0.6, "top_k": 3, "open_ended": True},
    {"top_p": 0.8, "min_length": 3},
    {"temperature": 1.7, "top_k": 5, "top_p": 0.9, "epsilon": 0.08, "open_ended": True},
]


def two_words(text, finished):
    return False if text.startswith("b") else True if len(text.split()) > 1 else False if finished else None


def only_at_the_end(text, finished):
    return len(text) % 3 == 0 if finished else None


def random_case(seed, **shape):
    chance = random.Random(seed)
    world, sampler = TextWorld(seed % 5, **shape), SAMPLERS[seed % 7 % 5]
    references = tuple(
        "".join(chance.choices(["a", " b", "ab", "b"], k=chance.randint(2, world.max_length))).strip()
        for _ in range(chance.choice([1, 1, 2]))
    )
    form = seed % 4
    if form == 0:
        return Case(world, {"event_near": chance.randint(0, 2)}, sampler, references)
    if form == 1:
        return Case(world, {"event": chance.choice(["^(?:{reference})", "{reference}"])}, sampler, references)
    if form == 2:
        return Case(world, {"event": chance.choice([*PATTERNS[:20], "aaaa", "bbb b", "abababab"])}, sampler)
    return Case(world, {"event_function": chance.choice([two_words, only_at_the_end])}, sampler)


@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_pattern_has_the_chance_that_re_gives_it(pattern):
    worlds = TextWorld(max_length=4), TextWorld(pieces=ODD_PIECES, vocabulary=7, max_length=4, spread=1.0)
    for world, sampler in zip(worlds, SAMPLERS, strict=False):
        case = Case(world, {"event": pattern}, sampler)
        record = case.record(precision=0)
        assert_event_holds(record, case)
        assert (record.status, record.mass, record.estimate) == ("proven", record.mass_bound, record.mass)


@pytest.mark.parametrize("seed", range(28))
def test_the_bounds_hold_the_truth_at_every_budget(seed):
    case = random_case(seed, max_length=5)
    machine = [{}, {"batch_size": 3, "slots": 12, "window": 1}, {"batch_size": 8, "overlap": True}][seed % 3]
    for budget in (1, 2, 7, 30, 120):
        assert_event_holds(record := case.record(budget, machine), case)
        assert record.budget == budget
    assert_event_holds(record := case.record(precision=0), case)
    assert record.status == "proven"


@pytest.mark.parametrize(("events", "seeds"), [(25, 8), pytest.param(200, 1, marks=pytest.mark.large)])
def test_the_truth_lies_within_three_standard_errors(events, seeds):
    fixed, by_default, rare = [], [], 0
    for case in (random_case(seed, max_length=6, spread=1.5) for seed in range(events)):
        truth = case.truth()
        rare += 0 < truth < 1e-3
        for found, records in ((fixed, case.records(seeds, 200, precision=0)), (by_default, case.records(seeds))):
            found += [abs(record.estimate - truth) <= 3 * record.estimate_error + 1e-5 * truth for record in records]
    assert rare > events / 10 and len(fixed) == len(by_default) == 200
    print(f"within three errors: {sum(fixed)} at a fixed budget, {sum(by_default)} by default; {rare} rare events")
    assert sum(fixed) >= 190 and sum(by_default) >= 190


@pytest.mark.parametrize(
    ("event", "references"),
    [({"event": r"\babab\b"}, ()), ({"event_near": 1}, ("aab baab",)), ({"event_function": only_at_the_end}, ())],
)
def test_the_estimate_is_unbiased_at_a_fixed_budget(event, references):
    case = Case(TextWorld(max_length=6, spread=1.0), event, {"open_ended": True}, references)
    estimates = [record.estimate for record in case.records(60, 100, precision=0)]
    assert len(set(estimates)) > 20
    assert abs(statistics.fmean(estimates) - case.truth()) < 3 * statistics.stdev(estimates) / math.sqrt(60)


def test_the_estimate_follows_the_seed_and_not_the_machine():
    case = Case(TextWorld(max_length=9, spread=0.5), {"event": "aaab"}, {"open_ended": True})
    records = [case.record(1500, machine) for machine in ({}, {"batch_size": 7, "slots": 300, "overlap": True})]
    assert records[0].estimate == pytest.approx(records[1].estimate, rel=1e-5)
    assert records[0].estimate != pytest.approx(case.record(1500, draw_seed=1).estimate, rel=1e-5)


def test_precision_and_threshold_end_a_search_once_it_has_its_answer():
    case = Case(TextWorld(max_length=14, spread=0.5), {"event": "aab"}, {"open_ended": True})
    usual, finer = case.record(), case.record(precision=0.02)
    assert (usual.status, finer.status) == ("estimated", "estimated")
    assert usual.states < finer.states < 100_000 and finer.estimate_error <= 0.02 * finer.estimate
    above, undecided = case.record(threshold=0.02), case.record(3000, threshold=finer.estimate)
    assert above.status == "proven" and above.mass > 0.02 and above.states < 100
    assert undecided.status == "budget" and undecided.mass < finer.estimate < undecided.mass_bound
    assert undecided.estimate is not None


def test_an_event_that_no_path_meets_keeps_an_error():
    never = {"event_function": lambda text, finished: False if finished else None}
    record = Case(TextWorld(max_length=14, spread=0.5), never, {}).record(500)
    assert (record.status, record.mass, record.estimate) == ("budget", 0, 0)
    assert 0 < record.estimate_error < record.mass_bound


@pytest.mark.parametrize("event", [{"event": "^{reference}"}, {"event": r"(?i)\s*{reference}"}, {"event_near": 1}])
def test_a_passage_has_at_least_the_chance_of_its_usual_tokens(event):
    case = Case(TextWorld(max_length=6), event, {"temperature": 0.5, "open_ended": True}, ("aab babab",))
    usual = case.world.encode_output("", case.references[0])[:-1]
    forced = math.fsum(mass for ids, mass in case.draws().items() if ids[: len(usual)] == usual)
    assert 0 < forced < 1e-3
    assert case.record(budget=1).mass >= forced * (1 - 1e-4)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (
            lambda text, finished: 1 / 0 if "b" in text else False if finished else None,
            "raised ZeroDivisionError: division by zero",
        ),
        (lambda text, finished: None, "gave None, but must give True or False for a finished text"),
        (lambda text, finished: text, "but must give True"),
    ],
)
def test_a_failing_function_fails_only_its_own_record(function, cause):
    case = Case(TextWorld(), {"event_function": function}, {})
    records = run(engine_for(case.world, case.decoding()), [case.task(line=line, beams=[2]) for line in (1, 2)])
    assert [record.status for _, record in sorted(records.items())] == ["done", "failed"] * 2
    assert cause in records[2, "event", 1].reason


def test_an_event_and_other_searches_of_its_line_leave_each_other_alone():
    case, others = Case(TextWorld(), {"event": "ab"}, SAMPLERS[2]), {"exact": [3], "draws": [9], "probability": [1]}
    together = run(engine_for(case.world, case.decoding(precision=0)), [case.task(**others), case.task(line=2)])
    apart = run(engine_for(case.world, Decoding(**case.sampler)), tasks_for(["1"], **others))
    assert_event_holds(together[1, "event", 1], case)
    for key in (1, "exact", 3), (1, "draws", 9):
        assert together[key].hypotheses == apart[key].hypotheses
    assert together[1, "probability", 1].mass == pytest.approx(apart[1, "probability", 1].mass, abs=1e-3)


def stored(walk):
    return decode(Question(1, walk.search, ""), encode(walk))


@pytest.mark.parametrize("seed", range(4))
def test_a_saved_event_goes_on_where_it_stopped(seed):
    case, saved, records = random_case(seed + 28, max_length=6, spread=1.0), (), []
    for budget in (3, 60, 200, 10**6):
        engine = engine_for(case.world, case.decoding(precision=0), 128, 20_000)
        records += run(engine, [ResumableTask.of(case.task(budget), saved=saved)]).values()
        saved = tuple(stored(walk) for _, walk in engine.handover.take_ended())
        assert_event_holds(records[-1], case)
        if not saved:
            break
    assert len(records) > 1 and records[-1].status == "proven"
    assert [each.mass_bound for each in records] == sorted((each.mass_bound for each in records), reverse=True)


def test_the_pieces_of_an_event_add_up_to_the_whole():
    case = Case(TextWorld(max_length=6, spread=0.3), {"event": "abab b"}, {"open_ended": True})

    def engine():
        return engine_for(case.world, case.decoding(precision=0), 128, 20_000)

    first, cut = engine(), None
    first.add(ResumableTask.of(case.task()))
    while not cut:
        assert not first.step()
        cut = first.handover.cut(1, 3)
    parts, pieces = [cut.done], [cut.kept.walk, *cut.given]
    assert len(pieces) > 1
    for piece in pieces:
        other = engine()
        other.add(ResumableTask.of(case.task(), saved=(stored(piece),), allowance=300))
        while other.busy:
            assert not other.step()
        ((_, ended),) = other.handover.take_ended()
        parts += [ended.done, *ended.given]
    (record,) = run(engine(), [ResumableTask.of(case.task(), saved=(stored(merge(parts)),))]).values()
    assert_event_holds(record, case)
    assert record.status == "proven"


@pytest.mark.parametrize("sampler", [{"top_k": 40}, {"top_p": 0.9}, {"top_p": 0.0}, {"top_k": 5000}, SAMPLERS[4]])
def test_the_sampler_is_that_of_transformers(sampler):
    sampler = {key: value for key, value in sampler.items() if key != "open_ended"}
    scores = 3 * torch.randn(30, 3000, generator=torch.Generator().manual_seed(0))
    ours = Sampler(World(vocabulary=3000), Decoding(**sampler))
    found = ours.renormalised(scores.log_softmax(1), torch.full([30], ANY_TOKEN)).exp()
    assert torch.allclose(found, warped(scores.double(), **sampler).float(), rtol=1e-4, atol=0)


@pytest.mark.parametrize("pattern", [None, "[1-5 ]*2"])
def test_draws_follow_top_k_and_top_p(pattern):
    world, sampler = World(vocabulary=6, max_length=3, spread=1.0), {"top_k": 4, "top_p": 0.85, "open_ended": True}
    truth = {
        ids: p for ids, p in all_draws(world, "1", **sampler).items() if not pattern or world.decode(ids)[-1:] == "2"
    }
    engine = engine_for(world, replace(Decoding(**sampler), pattern=pattern), 64)
    counts = {
        each.token_ids: each.count for each in run(engine, tasks_for(["1"], draws=[4000]))[1, "draws", 4000].hypotheses
    }
    assert counts.keys() <= truth.keys() and len(truth) > 2
    for ids, mass in truth.items():
        expected = 4000 * mass / sum(truth.values())
        assert abs(counts.get(ids, 0) - expected) < 4 * math.sqrt(expected) + 1
