"""A made-up model, and the searches' definitions written as plainly as possible."""

import math
import random
from collections import defaultdict
from dataclasses import dataclass
from functools import cache

import pytest
import torch

from distsearch.constraints.spelling import Spelling
from distsearch.models.model import BoundModel
from distsearch.records import Context, Decoding, Searches, Task, Tuning
from distsearch.records.memory import SlotCost
from distsearch.search.engine import Engine

EPSILON = 1e-5


@dataclass(frozen=True)
class World:
    """Its own codec: a source is a number, and the first `stops` tokens end an output."""

    seed: int = 0
    vocabulary: int = 4
    stops: int = 1
    max_length: int = 5
    style: str = "smooth"  # or "ties": few distinct logits; or "holes": some tokens impossible
    padding: int | None = None
    spread: float = 2.0

    @property
    def stop_ids(self):
        return range(self.stops)

    def proposable(self, width):
        return torch.tensor([token != self.padding for token in range(width)])

    def encode_source(self, source):
        return Context((int(source),), (0,), 2, self.max_length)

    def encode_output(self, source, text):
        return (*map(int, text.split()), 0)

    def decode(self, token_ids):
        return " ".join(str(token) for token in token_ids if token >= self.stops)

    def spelling(self, source):
        names = {token: "" for token in range(self.stops, self.vocabulary) if token != self.padding}
        texts = [{token: f"{space}{token}".encode() for token in names} for space in ("", " ")]
        return Spelling(*(each | dict.fromkeys(self.stop_ids, b"") for each in texts), self.stop_ids)


@cache
def logits(world, source, prefix):
    draw = random.Random(repr((world.seed, source, prefix)))
    if world.style == "ties":
        return [draw.choice([0.0, 0.0, -1.0]) for _ in range(world.vocabulary)]
    values = [draw.gauss(0, world.spread) for _ in range(world.vocabulary)]
    if world.style == "holes":
        values[world.stops :] = [value if draw.random() < 0.6 else -math.inf for value in values[world.stops :]]
    return values


def continuations(world, source, prefix, logprob):
    values = logits(world, source, prefix)
    total = math.log(sum(map(math.exp, values)))
    return [
        ((*prefix, token), logprob + value - total)
        for token, value in enumerate(values)
        if token != world.padding and value > -math.inf
    ]


class SlotReader:
    """Reads a prefix from its ancestors' slots, as attention does, so a slot that is reused too early shows."""

    def __init__(self, world, slots):
        self.world = world
        self.content = [None] * slots
        self.paths = [()] * slots
        self.source_slots = {}

    def start(self, seats, contexts, slots):
        for seat, context, (slot,) in zip(seats, contexts, slots, strict=True):
            self.source_slots[seat] = slot
            self.content[slot] = str(context.encoder_ids[0])

    def step(self, rows):
        rows = rows.T.tolist()
        for _, slot, parent, token, depth in rows:
            self.content[slot] = token
            self.paths[slot] = (*self.paths[parent], slot) if depth else ()
            assert len(self.paths[slot]) == depth
        return torch.tensor(
            [
                logits(
                    self.world,
                    self.content[self.source_slots[seat]],
                    tuple(self.content[ancestor] for ancestor in self.paths[slot]),
                )
                for seat, slot, *_ in rows
            ]
        )


def engine_for(world, decoding=None, batch_size=8, slots=500, reader=SlotReader, **options):
    cpu = torch.device("cpu")
    model = BoundModel(world, cpu, SlotCost({cpu: 1024}), lambda slots, _: reader(world, slots))
    return Engine(model, decoding or Decoding(), Tuning(batch_size=batch_size), slots=slots, **options)


def tasks_for(sources, **searches):
    return [Task(line=int(source), source=source, searches=Searches(**searches)) for source in sources]


def run(engine, tasks):
    """Records by (line, search, size). Fails rather than hangs if the engine is stuck, and if it leaks a slot."""
    for task in tasks:
        engine.add(task)
    records, idle = [], 0
    while engine.busy:
        before = engine.counters.steps
        records += engine.step()
        idle = idle + 1 if engine.counters.steps == before else 0
        assert idle < 20
    assert engine.counters.slots_used == 0
    assert sorted((r.line, r.search, r.size) for r in records) == sorted((t.line, *n) for t in tasks for n in t.wanted)
    return {(record.line, record.search, record.size): record for record in records}


@dataclass
class Enumeration:
    outputs: dict  # tokens -> logprob
    prefixes: list  # the logprob of each unfinished prefix
    cut_off: list  # and of each that is one token too long


def enumerate_all(continue_prefix, stop_ids, shortest, longest, open_ended=False):
    found = Enumeration({}, [], [])
    stack = [((), 0.0)]
    while stack:
        prefix, logprob = stack.pop()
        found.prefixes.append(logprob)
        for tokens, value in continue_prefix(prefix, logprob):
            if tokens[-1] not in stop_ids and not (open_ended and len(tokens) == longest):
                stack.append((tokens, value)) if len(tokens) < longest else found.cut_off.append(value)
            elif len(tokens) >= shortest:
                found.outputs[tokens] = value
    return found


def assert_claims_hold(record, truth, size, longest, penalty, epsilon=EPSILON):
    """Everything that an exact record says, against the whole search space."""
    scores = {tokens: logprob / len(tokens) ** penalty for tokens, logprob in truth.outputs.items()}
    ranked = sorted(scores.values(), reverse=True)
    listed = [hypothesis.token_ids for hypothesis in record.hypotheses]
    found = [hypothesis.score for hypothesis in record.hypotheses]
    assert len(set(listed)) == len(listed) <= size
    assert found == sorted(found, reverse=True)
    for hypothesis in record.hypotheses:
        assert abs(hypothesis.logprob - truth.outputs[hypothesis.token_ids]) < epsilon
        assert abs(hypothesis.score - scores[hypothesis.token_ids]) < epsilon
    assert abs(record.mass - sum(math.exp(truth.outputs[tokens]) for tokens in listed)) < epsilon
    assert record.states <= record.budget

    missing = [score for tokens, score in scores.items() if tokens not in listed]
    if missing:
        assert max(missing) <= record.bound + epsilon
    assert record.proven == sum(record.bound is None or score >= record.bound for score in found)
    assert all(abs(a - b) < epsilon for a, b in zip(found[: record.proven], ranked, strict=False))
    if record.status == "budget":
        assert (record.states, record.floor) == (record.budget, None)
        assert record.proven < size
        return

    assert record.status == "proven"
    assert record.proven == len(listed) == min(size, len(ranked))
    if len(ranked) < size:
        assert record.bound is None
    gamma = ranked[size - 1] if len(ranked) >= size else -math.inf
    surely, perhaps = ((gamma + margin) * longest**penalty for margin in (epsilon, -epsilon))
    assert sum(p > surely for p in truth.prefixes) <= record.floor <= sum(p > perhaps for p in truth.prefixes)
    assert record.floor <= record.states
    assert any(p > surely for p in truth.cut_off) <= record.capped <= any(p > perhaps for p in truth.cut_off)


def narrowed(truth, matches, continue_prefix):
    """The part of a search space that a constraint leaves. It says nothing of `cut_off`."""
    outputs = {tokens: logprob for tokens, logprob in truth.outputs.items() if matches(tokens)}
    prefixes = {(): 0.0}
    for prefix in sorted({tokens[:end] for tokens in outputs for end in range(1, len(tokens))}, key=len):
        prefixes[prefix] = dict(continue_prefix(prefix[:-1], prefixes[prefix[:-1]]))[prefix]
    return Enumeration(outputs, list(prefixes.values()), [])


def assert_bounds_hold(record, truth, decode, tolerance, rounding=1e-4):
    """Everything that a probability record says, against the whole search space."""
    by_text = defaultdict(dict)
    for tokens, logprob in truth.outputs.items():
        by_text[decode(tokens).strip()][tokens] = math.exp(logprob)
    sums = {text: math.fsum(each.values()) for text, each in by_text.items()}
    total, gap = math.fsum(sums.values()), record.mass_bound - record.mass
    assert 0 <= record.mass <= total * (1 + rounding) and total * (1 - rounding) <= record.mass_bound <= 1
    is_first_certain = record.proven > 0 or record.mass_bound == 0
    assert record.status == ("proven" if gap <= tolerance and is_first_certain else "budget")
    ranked = sorted(sums.values(), reverse=True)
    for rank, hypothesis in enumerate(record.hypotheses[: record.proven]):
        assert sums[hypothesis.text] == pytest.approx(ranked[rank], rel=3 * rounding, abs=0)
    assert record.states <= record.budget and record.text_gap >= gap
    listed = {hypothesis.text: math.exp(hypothesis.logprob) for hypothesis in record.hypotheses}
    assert list(listed.values()) == sorted(listed.values(), reverse=True)
    assert len(listed) == len(record.hypotheses) <= 100
    assert listed or not sums or record.states == record.budget
    for text, true in sums.items():
        found = listed.get(text, min(listed.values()) if len(listed) == 100 else 0)
        assert true * (1 - rounding) <= found + gap
    for hypothesis in record.hypotheses:
        own = by_text[hypothesis.text]
        assert own[hypothesis.token_ids] * (1 - rounding) <= listed[hypothesis.text]
        assert listed[hypothesis.text] <= sums[hypothesis.text] * (1 + rounding)
        assert max(own.values()) * (1 - rounding) <= max(own[hypothesis.token_ids], gap)


def plain_beam(continue_prefix, stop_ids, size, shortest, longest, penalty):
    """The list as (score, tokens), and whether it was capped."""
    live, finished, capped = [((), 0.0)], [], False
    while live:
        length = len(live[0][0]) + 1
        ranked = sorted((c for prefix in live for c in continue_prefix(*prefix)), key=lambda c: -c[1])
        others = [c for c in ranked if c[0][-1] not in stop_ids]
        if length < shortest:
            ranked = others
        if length == longest:
            ranked = [c for c in ranked if c[0][-1] in stop_ids]
        finished += [(value / length**penalty, tokens) for tokens, value in ranked[:size] if tokens[-1] in stop_ids]
        finished = sorted(finished, reverse=True)[:size]
        live = others[:size]
        if len(finished) == size and all(value / longest**penalty <= finished[-1][0] for _, value in live):
            break
        if length == longest:
            capped = bool(live)
            break
        if size == 1 and finished:
            break
    return finished, capped
